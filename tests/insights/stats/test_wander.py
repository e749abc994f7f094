import numpy as np
import pytest

from insights.stats.wander import BlockSeries, Leeway, leeway

BLOCKS, RECENT, BLOCK_S, NOISE = 40, 15, 60, 0.05


def found(level, seed=0):
    start_s = BLOCK_S * np.arange(len(level), dtype=float)
    values = level + np.random.default_rng(seed).normal(0, NOISE, len(level))
    series = BlockSeries(start_s, start_s + BLOCK_S, values, np.full(len(level), NOISE**2), min(RECENT, len(level)))
    return leeway(series, RECENT * BLOCK_S)


def test_blocks_that_differ_only_by_chance_add_little_to_the_margin_of_chance():
    by_chance = 1.96 * NOISE * np.sqrt(2 / RECENT)
    margins = [np.hypot(by_chance, found(np.zeros(BLOCKS), seed).up) for seed in range(20)]
    assert np.median(margins) < 1.2 * by_chance


def test_the_leeway_holds_the_next_mean_of_a_level_that_wanders():
    held = []
    for seed in range(60):
        level = np.random.default_rng([seed, 1]).normal(0, 0.1, BLOCKS + RECENT).cumsum()
        moved, room = level[BLOCKS:].mean() - level[BLOCKS - RECENT : BLOCKS].mean(), found(level[:BLOCKS], seed)
        held.append(-room.down <= moved <= room.up)
    assert np.mean(held) >= 0.85


def test_a_rising_level_leaves_room_above():
    room = found(np.linspace(0, 2, BLOCKS))
    assert room.up > 0.35 > room.down


def test_the_jump_at_the_start_of_an_incident_is_not_taken_for_drift():
    assert found(np.where(np.arange(BLOCKS) < BLOCKS - RECENT, 0.0, 3)).up < 0.1


def test_three_blocks_show_nothing():
    assert found(np.array([0.0, 1, 2])) == Leeway()


def test_independent_causes_add_as_squares_and_two_measures_of_one_do_not_add():
    both = Leeway(3, 0) + Leeway(4, 2)
    assert (both.down, both.up) == pytest.approx((5, 2))
    assert Leeway(3, 0) | Leeway(4, 2) == Leeway(4, 2)
