"""Simulated traffic and reports for the pages: one small service, or a crowd of large ones with awkward names."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from random import Random
from threading import Event
from urllib.parse import quote

from breakerboard._protocol.reports import HEARTBEAT_S
from model.times import utc_now

ARABIC = "خدمة-الإجابة-عن-أسئلة-العملاء-باللغة-العربية-مع-إعادة-ترتيب-النتائج"
CHINESE = "面向企业知识库的检索增强生成问答服务之重排序与混合检索回退通道华东二区"
LONG = "a_fallback_with_a_very_long_name_that_nobody_should_have_chosen_for_a_path_v2"
WIDE_SERVICE = f"{CHINESE}@production"
WIDE_PATHS = ("primary", "fallback_hybrid", ARABIC, CHINESE, LONG, "small_model", "keyword_only", "cache")
TWO_PATHS = ("primary", "fallback")


def records(service, *, paths=TWO_PATHS, minutes=10, count=200, miss=0.3, seed=0, end=None):
    """Spread evenly up to `end`. Each path misses with the chance `miss`, and the request goes to the next."""
    random, end = Random(seed), end or utc_now()
    for index in range(count):
        attempts = []
        for place, path in enumerate(paths):
            if random.random() >= miss:
                attempts.append({"path": path, "latency_ms": min(790, random.lognormvariate(6 - place / 3, 0.25))})
                break
            failure = {"cause": "error", "error": "RateLimitError 429", "latency_ms": 20}
            attempts.append({"path": path, **(failure if place else {"cause": "deadline", "latency_ms": 800})})
        score = (
            {} if "cause" in attempts[-1] else {"faithfulness": min(1, random.gauss(0.9 - len(attempts) / 20, 0.05))}
        )
        time = end - timedelta(minutes=minutes * index / count)
        yield {
            "service": service,
            "time": time.isoformat(),
            "earlier_attempts": attempts[:-1],
            "scores": score,
            **attempts[-1],
        }


def report(server, service, instance="pod-1", *, paths=TWO_PATHS, **fields):
    """What an instance of these paths says. It follows no config unless `fields` say so."""
    settings = [{"name": "deadline_ms", "target": path, "value": 800} for path in paths]
    settings += [{"name": "forced", "target": path} for path in paths]
    body = {
        "host": instance,
        "paths": [{"name": path} for path in paths],
        "settings": [*settings, {"name": "requests_per_minute"}, {"name": "level"}],
        "breakers": [{"name": path, "state": "closed"} for path in paths],
        **fields,
    }
    response = server.http.put(f"services/{quote(service, safe='')}/instances/{instance}", json=body)
    assert response.status_code == 200, response.text


@contextmanager
def reporting(server, service, **fields):
    """An instance that goes on reporting, as a real one does, so that it is live however long a test takes."""
    done = Event()

    def beat():
        while not done.wait(HEARTBEAT_S / 2):
            report(server, service, **fields)

    report(server, service, **fields)
    with ThreadPoolExecutor(1) as pool:
        beating = pool.submit(beat)
        try:
            yield
        finally:
            done.set()
        beating.result()


def fill(server, services=200):
    """Many services in three environments. `WIDE_SERVICE` has eight paths and fifty instances."""
    names = [f"{stem}-{n}@{env}" for n in range(services) for stem, env in [_KINDS[n % len(_KINDS)]]]
    batch = []
    for seed, name in enumerate([ARABIC, *names[2:]]):
        batch += records(name, minutes=15, count=45, miss=0.4 if seed % 23 == 0 else 0.01, seed=seed)
    server.send(batch)
    server.send(list(records(WIDE_SERVICE, paths=WIDE_PATHS, minutes=15, count=5000, miss=0.55)))
    report_wide(server)
    for breaker in (ARABIC, LONG, "small_model"):
        server.change(WIDE_SERVICE, kind="breaker", breaker=breaker, state="open", reason=f"{CHINESE} {ARABIC}")


def report_wide(server):
    for n in range(50):
        checks = [
            {"name": name, "status": "down" if n == 7 else "healthy", "latency_ms": 5 + n} for name in WIDE_PATHS[2:5]
        ]
        fields = {
            "host": f"worker-node-{n // 2}.eu-west-1.compute.internal",
            "release": f"2.{n % 2}.0",
            "checks": checks,
        }
        report(
            server,
            WIDE_SERVICE,
            f"pod-{n}",
            paths=WIDE_PATHS,
            config_version=0 if n < 4 else 3,
            dropped=120 * (n == 9),
            **fields,
        )


_KINDS = [
    (stem, env)
    for stem in ("search", "support-chat", "summaries", "docs-qa")
    for env in ("production", "staging", "dev")
]
