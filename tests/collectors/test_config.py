import pytest

from model.errors import SettingsError
from server import config_file

HEALTH = '[[health]]\nservice = "app"\nurl = "http://127.0.0.1:1/health"\n'
PROMETHEUS = '[[prometheus]]\nservice = "app"\nurl = "http://127.0.0.1:1"\n'
ENVOY = '[[envoy]]\nservice = "app"\nurl = "http://127.0.0.1:1"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_text(text)
        return config_file.load(tmp_path / "config.toml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEALTH.replace("http://", ""), "url: must be a URL like"),
        (HEALTH.replace(":1/", ":99999/"), "url: must be a URL like"),
        (HEALTH.replace("/health", "/health/drain"), "out of rotation"),
        (HEALTH.replace("app", "a/b"), "cannot contain a slash"),
        (HEALTH + 'password = "hunter2"', "name that in password_env"),
        (HEALTH + 'token_env = "sk-hunter2"', "not the secret itself"),
        (HEALTH + 'username = "u"', "go together"),
        (HEALTH + "interval_s = 0", "interval_s"),
        (f'{HEALTH}name = "a"\n' * 2, "two sources named 'a'"),
        (PROMETHEUS, "give a preset"),
        (PROMETHEUS + 'preset = "nginx"', "must be one of resilience4j, envoy, litellm, vllm"),
        (PROMETHEUS + 'preset = "vllm"\nselector = "job=app"', "quoted values"),
        (PROMETHEUS + """preset = "vllm"\nselector = '{"my.metric"}'""", "takes only labels"),
        (f'{PROMETHEUS}preset = "vllm"\n' * 2, "count its calls twice"),
        (PROMETHEUS + 'preset = "vllm"\npaths = { a = "m", b = ["m"] }', "same label value to two paths"),
        (PROMETHEUS + 'queries.answered = "sum by (path) (calls_total)"', "hides one replica's restart"),
        (PROMETHEUS + 'queries.answered = "increase(calls_total[5m])"', "cannot be added up"),
        (PROMETHEUS + 'queries = { answered = "calls_total", latency = "wait" }', "set latency_unit"),
        (PROMETHEUS.replace("prometheus", "scrape") + 'queries.answered = "rate(x[1m])"', "needs a Prometheus"),
        (ENVOY + 'urls = ["http://127.0.0.1:2"]', "give url, or urls"),
        (ENVOY + "shift.big = { key = 0.5 }", "whole numbers"),
        (ENVOY + 'shift.api.example.com = "to.small"', "name with dots needs quotes"),
    ],
)
def test_a_mistake_gets_one_line_that_says_the_fix_and_repeats_no_secret(load, text, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        load(text)
    assert "hunter2" not in str(refusal.value)


def test_sources_with_no_name_get_distinct_ones(load):
    both = f"""{PROMETHEUS}preset = "vLLM"\n{PROMETHEUS}preset = "vllm"\nselector = 'job="b"'\n"""
    names = [each.name for each in load(HEALTH * 2 + both + ENVOY).endpoints]
    assert names == ["127.0.0.1:1", "127.0.0.1:1 2", "vllm metrics", "vllm metrics 2", "envoy"]


def test_runtime_keys_mean_the_same_with_and_without_quotes(load):
    [envoy] = load(ENVOY + 'shift = { a = "to.b", b = { split.b = 0, "split.c" = 100 } }').envoy
    assert envoy.shift == {"a": {"to.b": 100}, "b": {"split.b": 0, "split.c": 100}}


def test_health_urls_on_the_command_line_join_those_of_the_file(load):
    options = ["http://127.0.0.1:2/ready?a=b", "rag=127.0.0.1:3/health"]
    found = config_file.with_health_urls(load(HEALTH), options).health
    assert [(each.service, each.url) for each in found[1:]] == [
        ("127.0.0.1:2", "http://127.0.0.1:2/ready?a=b"),
        ("rag", "http://127.0.0.1:3/health"),
    ]
    assert "interval_s" not in found[2].model_fields_set
