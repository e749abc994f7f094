"""A runtime and its config file, with the looks at the file taken by hand."""

import logging
import os
import re
from contextlib import closing
from datetime import timedelta

import pytest

from model.access import LOCAL, Identity
from queries.config_warnings import config_warnings
from server.config_file import READ_AT_START, ConfigFile, Environment, Settings
from server.reloading import QUIET_LOOKS, Reloader
from server.runtime import Runtime

SECRET = "hunter2"
HEALTH = "[[health]]\nservice = 'app'\nname = 'api'\nurl = 'http://127.0.0.1:1/health'\n"
NOTIFY = "[[notify]]\nname = 'hook'\nurl = 'json://127.0.0.1:1/hook'\n"
SERVICES = "[services.app]\nprimary_path = 'big'\n"
OIDC = "[oidc]\nmetadata_url = 'http://127.0.0.1:1'\nclient_id = 'c'\nroles = [{value = 'a', role = 'viewer'}]\n"


class Watched:
    def __init__(self, file, **environment):
        content = file.read()
        self.path = file.path
        self.runtime = Runtime.open("store.db", file.parse(content), "http://127.0.0.1", Environment(**environment))
        self.reloader = Reloader(self.runtime, file, content)

    def look(self, times=QUIET_LOOKS + 1):
        for _ in range(times):
            self.reloader.look()

    def save(self, text):
        self.path.write_bytes(text if isinstance(text, bytes) else text.encode())
        self.look()

    @property
    def status(self):
        return self.runtime.plane.config_status

    @property
    def in_force(self):
        plane = self.runtime.plane
        return [each.name for each in (*self.runtime.settings.endpoints, *plane.receivers)] + list(plane.services)


@pytest.fixture
def watch(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)

    def start(text=None, config=None, health=(), **environment):
        file = ConfigFile.of_options(config, health)
        if text is not None:
            file.path.write_text(text)
        watched = Watched(file, **environment)
        request.addfinalizer(watched.runtime.close)
        return watched

    return start


def test_a_file_that_is_first_written_later_is_read_and_the_health_options_stay(watch):
    watched = watch(health=["search=127.0.0.1:2"])
    watched.look()
    assert watched.status.fault is None

    watched.save(HEALTH + NOTIFY + SERVICES + "[[otlp]]\nservice = 'app'\npath_from = 'model'\n")

    assert watched.in_force == ["api", "127.0.0.1:2", "hook", "app"]
    assert (watched.runtime.plane.settings("app").primary_path, len(watched.runtime.settings.otlp)) == ("big", 1)


def test_what_a_file_holds_while_it_is_being_saved_is_never_in_force(watch):
    watched = watch(HEALTH + NOTIFY)
    before = watched.status
    watched.path.unlink()
    for part in ("", HEALTH[:20], HEALTH, HEALTH + NOTIFY + SERVICES):
        watched.look(QUIET_LOOKS)
        assert (watched.in_force, watched.status) == (["api", "hook"], before)
        watched.path.write_text(part)
    watched.look()
    assert watched.in_force == ["api", "hook", "app"]


def test_an_edit_is_seen_by_its_content_and_a_touch_is_none(watch):
    rule = "[[otlp]]\nservice = 'app'\npath_from = 'model'\npaths = {{ '{}*' = 'a', '{}*' = 'a' }}\n"
    watched = watch(rule.format("x", "y"))
    before, written = watched.runtime.settings, watched.path.stat()
    watched.path.touch()
    watched.reloader.look(at_once=True)
    assert watched.runtime.settings is before

    watched.path.write_text(rule.format("y", "x"))
    os.utime(watched.path, ns=(written.st_atime_ns, written.st_mtime_ns))
    watched.look()

    assert list(watched.runtime.settings.otlp[0].paths) == ["y*", "x*"]


def test_a_config_map_is_followed_through_its_swapped_link(watch, tmp_path):
    def publish(version, text):
        (tmp_path / version).mkdir()
        (tmp_path / version / "board.toml").write_text(text)
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").rename(tmp_path / "..data")

    publish("..1", HEALTH)
    (tmp_path / "board.toml").symlink_to("..data/board.toml")
    watched = watch(config=tmp_path / "board.toml")

    publish("..2", SERVICES)
    watched.look()

    assert watched.in_force == ["app"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (None, "is gone"),
        (" \n", "is empty"),
        (f"{SERVICES}trace_url = {SECRET}", "at line 3"),
        (b"a = '\xff'", "in UTF-8"),
        (f"{SERVICES}primary_pth = '{SECRET}'", "services.app.primary_pth: is not a known key"),
        (f"{SERVICES}[retention]\nraw = '{SECRET}'", "retention.raw: is not a duration"),
        (f"{SERVICES}[[notify]]\nurl_env = 'UNSET_URL'", "notify[1]: the environment variable UNSET_URL is not set"),
        (f"{SERVICES}[[notify]]\nurl = 'https://127.0.0.1:1/{SECRET}'", "notify[1]: Apprise cannot use the URL"),
        (f"{SERVICES}[heartbeat]\nurl = '{SECRET}'", "heartbeat: the URL must start with http"),
        (f"{SERVICES}{HEALTH}token_env = '{SECRET}'", "health[1].token_env: the server was started without"),
        (f"{SERVICES}{HEALTH}headers_env.Key = '{SECRET}'", "health[1].headers_env.Key: the server was started"),
        (f"{SERVICES}{OIDC}", "BREAKERBOARD_OIDC_CLIENT_SECRET"),
        pytest.param(f"a = {'[' * 5000}", "breakerboard.toml", id="nested"),
        pytest.param("".join(f"key{n} = 1\n" for n in range(500)), "key0: is not a known key", id="many"),
    ],
)
def test_a_fault_changes_nothing_is_said_once_without_its_value_and_goes_when_mended(watch, caplog, text, says):
    watched = watch(HEALTH + NOTIFY)
    before, since = watched.runtime.settings, watched.status.in_force_since

    watched.path.unlink() if text is None else watched.save(text)
    watched.look()
    watched.reloader.look(at_once=True)

    assert (watched.runtime.settings is before, watched.in_force) == (True, ["api", "hook"])
    [warning] = config_warnings(watched.runtime.plane, LOCAL, [])
    assert re.fullmatch(rf"breakerboard\.toml.{{,1100}} since {since:%Y-%m-%d %H:%M:%S} UTC\.", warning)
    assert (says in warning, SECRET in warning) == (True, False)
    assert [each.message for each in caplog.records if each.levelno >= logging.WARNING] == [warning]
    assert config_warnings(watched.runtime.plane, Identity("team", "operator", frozenset({"search"})), []) == []
    watched.save(HEALTH + NOTIFY)
    assert (watched.status.fault, watched.status.in_force_since) == (None, since)


def test_a_named_file_that_is_deleted_is_a_fault_and_a_comment_alone_drops_everything(watch, tmp_path):
    watched = watch(HEALTH, config=tmp_path / "board.toml")
    watched.path.unlink()
    watched.look()
    assert (watched.in_force, watched.status.fault.startswith(f"cannot read {watched.path}")) == (["api"], True)

    watched.save("# nothing\n")

    assert (watched.in_force, watched.status.fault) == ([], None)


def test_a_source_that_started_without_its_secret_holds_up_no_other_edit(watch):
    watched = watch(f"{HEALTH}token_env = 'UNSET_KEY'\n")
    watched.save(f"{HEALTH}token_env = 'UNSET_KEY'\n{SERVICES}")
    assert watched.in_force == ["api", "app"]


def test_keys_that_need_a_restart_keep_their_value_and_are_named_until_they_are_put_back(watch, caplog):
    watched = watch(HEALTH, oidc_client_secret="s")
    edited = f"public_url = 'https://board.example'\n{OIDC}[retention]\nraw = '1h'\n"

    watched.save(edited)
    watched.save(edited + NOTIFY)

    runtime = watched.runtime
    assert [getattr(runtime.settings, key) for key in READ_AT_START] == [getattr(Settings(), k) for k in READ_AT_START]
    assert (runtime.store.retention.raw, runtime.authenticator.needs_sign_in) == (timedelta(days=7), False)
    assert watched.in_force == ["hook"]
    [warning] = config_warnings(runtime.plane, LOCAL, [])
    assert warning == "Restart the server to apply the edit of public_url, oidc and retention."
    assert caplog.messages.count(warning) == 1
    watched.save(HEALTH)
    assert config_warnings(runtime.plane, LOCAL, []) == []


def test_a_pipe_is_read_once_and_not_watched(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with closing(Runtime.open(str(tmp_path / "store.db"), Settings(), "")) as runtime:
        Reloader(runtime, ConfigFile.of_options(tmp_path / "pipe"), b"")
        assert runtime.plane.config_status.file is None
