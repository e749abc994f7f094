"""Against the real Envoy."""

from datetime import timedelta

import pytest

from controlplane.changes.requests import SetSetting
from controlplane.changes.submit import submit
from model.access import LOCAL
from model.errors import Refused
from tests.support.outside.envoy import Envoy
from tests.support.outside.sites import Page, Site
from tests.support.polling import Polling

pytestmark = pytest.mark.slow

SHIFT = "shift.big = 'routing.to_small'"


@pytest.fixture(scope="module")
def ports():
    with (
        Site(dict.fromkeys(("/", "/split", "/search"), Page("big"))) as big,
        Site(dict.fromkeys(("/", "/split"), Page("small"))) as small,
    ):
        yield big.port, small.port


@pytest.fixture
def envoy(tmp_path, ports):
    with Envoy(tmp_path, *ports) as running:
        yield running


def watching(store, envoy, rest=SHIFT):
    polling = Polling(
        store, f"[[envoy]]\nservice = 'app'\nurl = '{envoy.admin}'\ntimeout_s = 60\ninterval_s = 600\n{rest}"
    )
    polling.poll()
    return polling


def test_expiry_restores_the_value_found_before_even_on_another_server(store, envoy):
    envoy.set_runtime("routing.to_small", 30)
    polling = watching(store, envoy)
    change = polling.force("big", "open", ttl_s=60)
    polling.poll()
    assert ({envoy.ask() for _ in range(10)}, polling.rollout(change).applied) == ({"small"}, 1)
    assert polling.breakers() == {"big": "forced open", "small": "closed", "search": "closed"}
    successor = watching(store, envoy)
    successor.ahead = timedelta(seconds=61)
    successor.poll()
    assert envoy.runtime("routing.to_small") == "30"


def test_weights_move_together_return_after_a_restart_and_go_with_auto(store, envoy):
    polling = watching(store, envoy, "paths.primary = 'big'\nshift.primary.routing.split = { big = 0, small = 100 }")
    polling.force("primary", "open")
    polling.poll()
    envoy.stop()
    assert polling.poll()[0].state == "failing"
    envoy.start()
    assert envoy.ask("/split") == "big"
    polling.poll()
    assert envoy.ask("/split") == "small"
    polling.force("primary", "auto")
    polling.poll()
    assert (envoy.ask("/split"), envoy.runtime("routing.split.big")) == ("big", None)


def test_maintenance_mode_needs_force_and_the_metrics_show_it(store, envoy):
    polling = watching(
        store, envoy, f"[[scrape]]\nservice = 'app'\npreset = 'envoy'\nurl = '{envoy.admin}/stats/prometheus'"
    )
    with pytest.raises(Refused, match="callers will get errors") as refusal:
        polling.force("search", "open")
    assert (refusal.value.code, envoy.ask("/search")) == ("no_path_left", "big")
    polling.force("search", "open", force=True)
    polling.force("search", "open", ttl_s=7200)  # extending it is no new decision
    polling.poll()
    assert envoy.ask("/search") == 503
    polling.poll()
    search = polling.summary().paths["search"]
    assert (search.answered, search.causes) == (1, {"forced_open": 1})


def test_an_override_made_for_a_shift_never_turns_into_maintenance_mode(store, envoy):
    polling = watching(store, envoy)
    change = polling.force("big", "open")
    polling.poll()
    without_shift = watching(store, envoy, "")
    assert "with force" in without_shift.rollout(change).instances[0].why
    assert envoy.ask() == "big"


def test_only_what_envoy_can_do_is_offered(store, envoy):
    polling = watching(store, envoy, f"{SHIFT}\nshift.small = 'routing.typo'\nshift.nowhere = 'routing.to_small'")
    with polling.view() as view:
        controls = view.controls
        positions = [controls.breaker(name).positions for name in ("big", "small", "other")]
        assert positions == [("open", "auto"), ("auto",), ()]
        assert [bool(controls.breaker(name).danger) for name in ("big", "search")] == [False, True]
    with pytest.raises(Refused, match="Envoy cannot force big closed"):
        polling.force("big", "closed")
    with pytest.raises(Refused, match=r"No route reads the runtime key routing\.typo"):
        polling.force("small", "open")
    with pytest.raises(Refused, match="No breaker is named 'nowhere'"):
        polling.force("nowhere", "open")
    with pytest.raises(Refused, match="needs the SDK"):
        submit(polling.plane, LOCAL, "app", SetSetting(name="budget_ms", value=900, reason="test"))
    [source] = watching(store, envoy, "shift.big = 'routing.split.big'").poll()
    assert "must give big the weight 0" in source.notes[0]


def test_a_missing_admin_layer_is_explained_before_any_change_is_logged(store, tmp_path, ports):
    with Envoy(tmp_path, *ports, admin_layer=False) as envoy:
        polling = watching(store, envoy)
        assert "no admin layer" in polling.poll()[0].notes[0]
        with pytest.raises(Refused, match=r"admin_layer.*layered_runtime"):
            polling.force("big", "open")


def test_the_traffic_port_is_told_from_the_admin_port(store, envoy):
    [source] = Polling(store, f"[[envoy]]\nservice = 'app'\nurl = '{envoy.url}'\ntimeout_s = 60").poll()
    assert "give the admin port's URL" in source.error
