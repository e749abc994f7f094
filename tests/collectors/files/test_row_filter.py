import pytest

from collectors.files.errors import BadFile
from tests.collectors.files.reading import items

LOG = "path,latency_ms,Env,code\np,1,prod,200.0\np,2,Stage,200\np,slow,dev,200\np,4,prod,\n"


@pytest.mark.parametrize(
    ("where", "latencies"),
    [
        (["env=prod"], [1, 4]),
        (["env=prod", "Env=stage"], [1, 2, 4]),
        (["env=prod", "code=200"], [1]),
        (["code="], [4]),
    ],
)
def test_a_row_needs_one_of_the_values_of_each_column_and_the_others_are_not_read(where, latencies):
    assert [each.latency_ms for each in items(LOG, where=where)] == latencies


def test_a_json_value_is_picked_as_it_is_written_also_if_it_first_appears_far_down():
    lines = '{"path": "p", "latency_ms": 1}\n' * 1100 + '{"path": "p", "latency_ms": 2, "tags": {"live": true}}\n'
    assert [each.latency_ms for each in items(lines, where=["tags.live=true"])] == [2]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("env=qa", "no row has 'env=qa'. The first rows of 'Env' have 'prod', 'Stage', 'dev'"),
        ("region=eu", "--where: no column is named 'region'"),
        ("prod", "write 'prod' as COLUMN=VALUE"),
    ],
)
def test_a_condition_that_picks_nothing_is_refused(where, message):
    with pytest.raises(BadFile, match=message):
        items(LOG, where=[where])
