import subprocess
import sys

import numpy as np
import pytest

from online import theory

CALLS = [
    (theory.density, (0.5, 1.5, 2)),
    (theory.normaliser, (1.5, 2)),
    (theory.mean_loss, (1.5, 2)),
    (theory.fisher_information, (1.5, 2)),
    (theory.ln_c, (1.5, 2, 100, 3, 10, 2)),
    (theory.lambda_tilde, (1.5, 100, 3, 50)),
    (theory.loss_complexity, (1.5, 100, 3, 50, 10, 2, 0.7)),
    (theory.nml_code_length, (1.5, 100, 3, 50, 10, 2)),
    (theory.theorem1_bound, (1.5, 2, 100, 3, 10, 2)),
    (theory.theorem3_bound, (1.5, 100, 3, 50, 10, 2)),
    (theory.theorem4_bound, (1.5, 2, 100, 3, 0.1)),
    (theory.growth_bound, (100, 3, 2)),
    (theory.lemma32_probability, (10_000, 0.5, 2, 3, 2)),
    (theory.decay_exponent, (1,)),
    (theory.decay_constant, (1, 2)),
    (theory.truncation_level, (100, 1, 2, 1)),
    (theory.tail_integral, (5, 2, 1)),
    (theory.side_conditions_hold, (1e4, 1, 2, 1)),
    (theory.tail_probability, (2e7, 1, 2, 1, 3, 2)),
    (theory.erm_radius, (1e4, 0.05, 2, 1, 3, 2)),
    (theory.sample_complexity, (1, 0.05, 2, 1, 3, 2)),
    (theory.sample_complexity_eq31, (1, 0.05, 2, 1, 3)),
    (lambda n, delta: theory.risk_radius(n, delta, [1, 2]), (1000, 0.05)),
    (lambda eps, delta: theory.risk_sample_complexity(eps, delta, [1, 2]), (0.01, 0.05)),
]


@pytest.mark.parametrize(("function", "arguments"), CALLS, ids=lambda value: getattr(value, "__name__", ""))
def test_every_argument_may_be_an_array(function, arguments):
    assert np.isscalar(function(*arguments))
    for at, value in enumerate(arguments):
        results = [
            function(*arguments[:at], v, *arguments[at + 1 :])
            for v in (value, 1.2 * value, [value, 1.2 * value])
        ]
        np.testing.assert_allclose(results[2], results[:2], rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.normaliser(2.5, 1), "alpha must be between 1 and 2, not 2.5"),
        (lambda: theory.normaliser(2, [1, -3]), "lam must be positive and finite, not -3"),
        (lambda: theory.lambda_tilde(2, 3, 3, 1), "n - k must be positive"),
        (lambda: theory.theorem3_bound(2, 30, 3, 0, 1), "hindsight_loss must be positive"),
        (lambda: theory.erm_radius(10, 1, 1, 1, 1), "delta must be strictly between"),
        (lambda: theory.erm_radius(10, 0.1, 1, 1, 1, slack="none"), "slack must be"),
        (lambda: theory.orlicz_norm([]), "empty"),
        (lambda: theory.orlicz_norm([1, np.nan]), "sample must be finite"),
        (lambda: theory.mean_loss("two", 1), "alpha must be a number"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_risk_sample_complexity_is_the_first_n_within_eps():
    n = theory.risk_sample_complexity(0.003, 0.05, [2, 5])
    assert theory.risk_radius(n, 0.05, [2, 5]) <= 0.003 < theory.risk_radius(n - 1, 0.05, [2, 5])


def test_the_risk_radius_holds_for_all_n_at_once():
    n = np.arange(1, 2001)
    sums = np.random.default_rng(0).normal(size=(1000, 2000, 2)).cumsum(axis=1)
    crossed = (sums**2 @ [1, 3] / (2 * n**2) > theory.risk_radius(n, 0.2, [1, 3])).any(axis=1)
    assert 0.03 < crossed.mean() < 0.2


def test_what_a_report_calls_needs_no_scipy():
    script = """
import sys
from online import theory
theory.erm_radius(300, 0.05, theory.orlicz_norm([1, 2, 3]), 1, 3), theory.risk_radius(300, 0.05, [1, 2])
theory.theorem3_bound(1.5, 300, 2, 10, 1)
assert "scipy.special" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
