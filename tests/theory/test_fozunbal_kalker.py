import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from online import theory


def naive_tail(n, eps, tau, p, d, growth, slack):
    c = (tau**p * eps**2 * n / 16) ** (1 / (2 + p))
    hidden = 2 * integrate.quad(lambda x: math.exp(-((x / tau) ** p)), c, np.inf)[0]
    if (c / tau) ** p < 2 or hidden >= eps / 8:
        return 1.0
    f = 1 - 4 * (c if slack == "scale_free" else 1) / (eps * n)
    return min(1.0, (2 * n + 4 * (growth * math.e * n / d) ** d) * math.exp(-(f**2) * (c / tau) ** p))


@pytest.mark.parametrize("slack", ["scale_free", "paper"])
@pytest.mark.parametrize("problem", [(3.0, 1, 2, 2), (0.01, 2, 5, 4), (0.2, 0.6, 3, 4)])
def test_radius_tail_and_sample_complexity_invert_each_other(problem, slack):
    eps = theory.erm_radius(50_000, 0.03, *problem, slack)
    assert naive_tail(50_000, eps, *problem, slack) == pytest.approx(0.03)
    for scale in (0.1, 0.99, 1.2):
        expected = naive_tail(50_000, scale * eps, *problem, slack)
        assert theory.tail_probability(50_000, scale * eps, *problem, slack) == pytest.approx(
            expected, rel=1e-9, abs=0
        )
    assert theory.sample_complexity(eps * (1 + 1e-9), 0.03, *problem, slack) == 50_000


def test_only_the_default_slack_is_free_of_units():
    def in_units(unit, slack):
        return theory.erm_radius(100, 0.05, unit, 1, 2, slack=slack) / unit

    assert in_units(1e-6, "scale_free") == pytest.approx(in_units(1, "scale_free"))
    assert in_units(1e-6, "paper") > 2 * in_units(1, "paper")


def test_time_uniform_radius_spends_delta_over_all_n():
    uniform = theory.erm_radius(1000, 0.05, 2, 1, 3, time_uniform=True)
    assert theory.tail_probability(1000, uniform, 2, 1, 3) == pytest.approx(
        0.05 / (1000 * 1001), rel=1e-9, abs=0
    )


def test_side_conditions_match_quadrature():
    rng = np.random.default_rng(0)
    verdicts = []
    for n, eps, p in zip(
        10 ** rng.uniform(1, 6, 200), 10 ** rng.uniform(-1, 2, 200), rng.uniform(0.4, 3, 200), strict=True
    ):
        c = theory.truncation_level(n, eps, 1.5, p)
        hidden = 2 * integrate.quad(lambda x, p=p: math.exp(-((x / 1.5) ** p)), c, np.inf)[0]
        assert theory.tail_integral(c, 1.5, p) == pytest.approx(hidden, abs=1e-7)
        verdicts.append(theory.side_conditions_hold(n, eps, 1.5, p))
        assert verdicts[-1] == ((c / 1.5) ** p >= 2 and hidden < eps / 8)
    assert 20 < sum(verdicts) < 180


def test_there_is_no_radius_where_the_side_conditions_fail():
    assert theory.erm_radius(100, 0.05, 1, 0.02, 1) == np.inf


def test_the_tail_decays_at_the_stated_rate():
    rate = (theory.decay_constant(1e-3, 2) * 1e15) ** theory.decay_exponent(1)
    factor = np.log(2e15 + 4 * np.exp(theory.growth_bound(1e15, 2)))
    assert np.log(theory.tail_probability(1e15, 1e-3, 2, 1, 2)) == pytest.approx(factor - rate)


def test_equation_31_is_solved_at_its_large_root():
    n = theory.sample_complexity_eq31(0.3, 0.1, 1.7, 0.8, 4)
    assert n == pytest.approx(16 * 1.7**2 / 0.09 * (np.log((2 + 4 * np.e**2) / 0.1) + 4 * np.log(n)) ** 3.5)
    assert 0.5 < n / theory.sample_complexity(0.3, 0.1, 1.7, 0.8, 4) < 2


def test_growth_bound_covers_sauers_count():
    for n in range(1, 30):
        for d in range(1, 12):
            assert (
                theory.growth_bound(n, d) >= math.log(sum(math.comb(2 * n, i) for i in range(d + 1))) - 1e-12
            )


def test_regression_on_one_parameter_shatters_three_points():
    x, y = np.array([4, 6, -5]), np.array([3, -4, 4])
    losses = (y - np.linspace(-10, 10, 2001)[:, None] * x) ** 2
    splits = {tuple(row >= level) for row in losses for level in (*row, np.inf)}
    assert len(splits) == 8


def test_lemma_32():
    expected = 4 * (2 * np.e * 5000 / 2) ** 2 * np.exp(-((0.5 - 2 / 5000) ** 2) * 5000 / 36)
    assert theory.lemma32_probability(5000, 0.5, 3, 2, slack="paper") == pytest.approx(expected)
    assert theory.lemma32_probability(5000, 500, 3000, 2) == pytest.approx(
        theory.lemma32_probability(5000, 0.5, 3, 2)
    )
    assert theory.lemma32_probability(10, 0.5, 3, 2) == 1


@pytest.mark.parametrize(
    ("law", "p", "norm"),
    [
        (stats.expon(scale=1e-9), 1, 2e-9),
        (stats.norm(scale=3), 2, 3 * math.sqrt(8 / 3)),
        (stats.laplace(), 1, 2),
        (stats.gamma(5), 1, 1 / (1 - 2**-0.2)),
        (stats.chi2(1), 1, 8 / 3),
        (stats.norm(1e6, 1), 1, 1e6 / math.log(2)),
        (stats.poisson(3), 1, 1 / math.log(1 + math.log(2) / 3)),
        (stats.bernoulli(0.5), 2, math.log(3) ** -0.5),
        (stats.rv_discrete(values=([0, 0.5], [0.5, 0.5])), 1, 0.5 / math.log(3)),
        (stats.t(30), 1, np.inf),
        (stats.lognorm(0.5), 0.5, np.inf),
        (stats.expon(), 1.01, np.inf),
        (stats.poisson(3), 2, np.inf),
        (stats.zipf(3), 1, np.inf),
    ],
)
def test_orlicz_norm_of_a_distribution(law, p, norm):
    assert theory.orlicz_norm(law, p) == pytest.approx(norm, rel=1e-9, abs=0)


@pytest.mark.parametrize("p", [0.3, 1, 2])
def test_orlicz_norm_of_a_sample(p):
    sample = np.random.default_rng(1).standard_t(3, 500)
    expected = optimize.brentq(lambda t: np.exp((np.abs(sample) / t) ** p).mean() - 2, 0.9, 100)
    assert theory.orlicz_norm(sample, p) == pytest.approx(expected)
    assert theory.orlicz_norm(sample * 1e200, p) == pytest.approx(expected * 1e200)
    assert theory.orlicz_norm([1, 5, 9], p, [2, 1, 0]) == pytest.approx(theory.orlicz_norm([1, 1, 5], p))
    assert theory.orlicz_norm([0, 0], p) == 0


def test_one_event_carries_the_sum_only_under_a_heavy_tail():
    rng = np.random.default_rng(2)
    light, heavy = rng.normal(size=50_000), rng.standard_t(3, 50_000)
    assert theory.largest_share(light, theory.orlicz_norm(light, 2), 2) < 0.04
    assert theory.largest_share(heavy, theory.orlicz_norm(heavy, 2), 2) > 0.2
