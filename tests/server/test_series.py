from datetime import UTC, datetime, timedelta

import pytest

from tests.support import fake_instances


def test_the_series_add_up_to_the_summary_and_have_a_value_for_each_step(server, service):
    end = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=2)
    server.send(list(fake_instances.records(service, minutes=5, end=end - timedelta(seconds=1))))
    fake_instances.report(server, service)
    range_ = {"start": (end - timedelta(minutes=10)).isoformat(), "end": end.isoformat()}

    series, summary = server.get(service, "series", points=10, **range_), server.get(service, "summary", **range_)

    assert (series["step_s"], len(series["times"]), sum(series["requests"])) == (60, 10, summary["requests"])
    assert series["fallback_share"][:4] == [None] * 4
    fell_back = sum(n * (share or 0) for n, share in zip(series["requests"], series["fallback_share"], strict=True))
    assert fell_back == pytest.approx(summary["fallback_share"] * summary["requests"])
    assert series["paths"]["primary"]["deadline_ms"] == [800] * 10
    assert server.get(service, "breakdown", **range_)["misses"][0] == {
        "path": "primary",
        "cause": "deadline",
        "error": None,
        "count": summary["paths"]["primary"]["causes"]["deadline"],
    }
