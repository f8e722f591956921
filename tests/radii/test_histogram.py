import math
from collections import Counter

import numpy as np
import pytest

from online.erm.tail import estimate_tail
from online.kernels.ledger.histogram import BINS, Histogram, contents, count_many
from online.theory import orlicz_norm


def binned(values):
    histogram = Histogram.allocate()
    count_many.call(histogram.words, np.array(values, dtype=float))
    return contents(histogram)


def naive_upper_edge(value):
    fraction, exponent = math.frexp(value)
    return math.ldexp((math.floor(fraction * 16) + 1) / 16, exponent)


@pytest.mark.parametrize("spread", [0.1, 2, 30])
def test_bins_match_a_naive_count_in_any_order(spread):
    values = np.random.default_rng(0).lognormal(5, spread, 2000)
    lowest = naive_upper_edge(values.max()) / 2 ** (BINS // 8)
    expected = Counter(min(naive_upper_edge(max(value, lowest)), values.max()) for value in values)
    for order in (values, np.sort(values), np.sort(values)[::-1]):
        assert dict(zip(*binned(order), strict=True)) == expected


@pytest.mark.parametrize("unit", [1e-200, 1, 3e150])
def test_the_binned_norm_is_a_little_above_the_exact_one(unit):
    values = unit * np.random.default_rng(1).chisquare(4, 20_000)
    assert 1 < estimate_tail(*binned([0, *values]), 1).norm / orlicz_norm(values, 1) < 1.07


def test_heavy_tails_are_told_from_light_ones():
    rng = np.random.default_rng(2)
    light = [estimate_tail(*binned(rng.chisquare(4, n)), 1).heavy for n in [100, 1000, 30_000] * 20]
    heavy = [estimate_tail(*binned(rng.standard_t(3, 30_000) ** 2), 1).heavy for _ in range(20)]
    assert sum(light) <= 3
    assert all(heavy)
