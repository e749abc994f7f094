from pathlib import Path

import pytest

from tests.released.surface import surface

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_every_released_command_flag_route_field_config_key_metric_and_sdk_name_is_still_there(release):
    released = set(release.read_text().splitlines())

    assert {line.partition(" ")[0] for line in released} == {"command", "route", "config", "metric", "sdk"}
    assert sorted(released - surface()) == []
