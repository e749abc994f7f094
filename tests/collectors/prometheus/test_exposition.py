"""Against prometheus_client's own exporter, which writes names as the request's Accept header asks."""

from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry, Counter
from prometheus_client.exposition import choose_encoder

from store.engine.database import Store
from tests.support.outside.sites import Page, Site
from tests.support.polling import Polling


@pytest.fixture
def sqlite(tmp_path):
    with closing(Store(str(tmp_path / "store.db"))) as opened:
        yield opened


@pytest.mark.parametrize(
    "keys",
    [
        """path_label = "rag.path"\nselector = '{"k8s.env"="prod"}'\nqueries.answered = '{"rag.calls_total"}'""",
        """path_label = "rag_path"\nselector = '{k8s_env="prod"}'\nqueries.answered = 'rag_calls_total'""",
    ],
    ids=["quoted", "with underscores"],
)
def test_names_with_dots_are_read_in_either_spelling(sqlite, keys):
    registry = CollectorRegistry()
    calls = Counter("rag.calls", "", ["rag.path", "k8s.env"], registry=registry)
    with Site({"/": lambda request: Page(choose_encoder(request.headers["accept"])[0](registry))}) as app:
        polling = Polling(sqlite, f"[[scrape]]\nservice = 'app'\nurl = '{app.url}'\ntimeout_s = 60\n{keys}")
        polling.poll()
        for path, env, count in (("primary", "prod", 7), ("fallback", "prod", 3), ("primary", "test", 50)):
            calls.labels(path, env).inc(count)
        [source] = polling.poll()
    assert (source.error, polling.answered()) == (None, {"primary": 7, "fallback": 3})
