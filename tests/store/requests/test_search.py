import pytest

from tests.support.stored import add, ago, fell_back, raw_page, record


def ids(page):
    return [each.id for each in page.records]


def test_pages_hold_each_record_once_also_when_they_share_a_time(store):
    add(store, [record(id=f"r{n:02}", time=ago(seconds=10 - n // 10)) for n in range(25)])

    pages = [raw_page(store, limit=7)]
    while pages[-1].next:
        pages.append(raw_page(store, limit=7, after=pages[-1].next))

    assert [each for page in pages for each in ids(page)] == [f"r{n:02}" for n in reversed(range(25))]


def test_each_filter_narrows_the_choice(store):
    odd_name = 'it\'s 100% "good".x'
    add(
        store,
        [
            record(id="plain", instance="a", config_version=1),
            fell_back(id="slow", instance="b", scores={"s": 0.4, odd_name: 1}),
            record(id="failed", cause="rate_limited", scores={"s": 0.9}),
        ],
    )
    expected = [
        ({"path": "fallback"}, {"slow"}),
        ({"cause": "deadline"}, {"slow"}),
        ({"cause": "rate"}, set()),
        ({"cause": "%"}, set()),
        ({"answered": False}, {"failed"}),
        ({"instance": "a"}, {"plain"}),
        ({"config_version": 1}, {"plain"}),
        ({"request_id": "slow"}, {"slow"}),
        ({"unscored": True}, {"plain"}),
        ({"score": "s", "score_max": 0.5}, {"slow"}),
        ({"score": "s", "score_min": 0.5}, {"failed"}),
        ({"score": odd_name}, {"slow"}),
        ({"score": odd_name, "unscored": True}, {"plain", "failed"}),
    ]

    assert [(only, set(ids(raw_page(store, **only)))) for only, _ in expected] == expected


def test_a_made_up_position_is_refused(store):
    add(store, [record()])

    with pytest.raises(ValueError, match="`next` of an earlier page"):
        raw_page(store, after="1; drop table requests")
