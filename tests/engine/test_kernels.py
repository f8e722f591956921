"""The compiled steps against slow references."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import optimize

from online import AdaptiveRegressor, AlphaRegressor, Monitor, RunningMean
from online.kernels.compiler.lanes import join, lane
from online.kernels.compiler.power import powers
from online.kernels.linear.loss import proximal_slope
from tests.engine import naive


@pytest.mark.parametrize("features", [0, 1, 3, 4, 8, 13])
@pytest.mark.parametrize("memory", [None, 30])
def test_least_squares_equals_a_refit_at_every_row(features, memory):
    X, y = naive.linear_stream(features, 150, features)
    found = AlphaRegressor(memory=memory).progressive(X, y)
    start = features + 2
    np.testing.assert_allclose(
        found[start:], naive.refit_predictions(naive.design(X), y, start, memory), atol=1e-8
    )


def test_without_an_intercept():
    X, y = naive.linear_stream(0, 100, 3)
    model = AlphaRegressor(fit_intercept=False)
    model.learn_many(X, y)
    assert model.intercept == 0
    np.testing.assert_allclose(list(model.weights.values()), naive.least_squares(X, y))


def test_running_mean():
    _, y = naive.linear_stream(0, 100, 0)
    np.testing.assert_allclose(
        RunningMean().progressive(None, y)[1:], (np.cumsum(y) / np.arange(1, 101))[:-1]
    )


@pytest.mark.parametrize("alpha", [1, 1.001, 1.1, 1.3, 1.5, 1.9])
def test_the_proximal_step_solves_its_minimisation(alpha):
    rng = np.random.default_rng(0)
    for residual, leverage in zip(rng.normal(size=40) * 3, 10 ** rng.uniform(-4, 2, 40), strict=True):

        def cost(left, residual=residual, leverage=leverage):
            return (left - residual) ** 2 / (2 * leverage) + abs(left) ** alpha

        best = optimize.minimize_scalar(cost, bounds=(-20, 20), method="bounded", options={"xatol": 1e-12})
        assert cost(residual - leverage * proximal_slope(residual, leverage, alpha)) <= best.fun * (1 + 1e-5)


@pytest.mark.parametrize("alpha", [1, 1.3, 2])
def test_the_aggregate_equals_its_plain_description(alpha):
    y = np.cumsum(np.random.default_rng(1).normal(size=600))
    y -= y[0]
    long, recent = (AlphaRegressor(alpha, memory).progressive(None, y) for memory in (None, 128))
    expected = naive.adaptive_predictions(long[1:], recent[1:], y[1:], alpha)
    np.testing.assert_allclose(AdaptiveRegressor(alpha).progressive(None, y)[1:], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "degree", "digits"),
    [
        ("Longley", None, 8),
        ("Norris", 1, 8),
        ("Pontius", 2, 8),
        ("NoInt1", 1, 8),
        ("Wampler1", 5, 8),
        ("Wampler4", 5, 6),
        ("Filip", 10, 6),
    ],
)
def test_matches_nist_certified_coefficients(data_dir, name, degree, digits):
    path = data_dir / "nist" / f"{name}.dat"
    certified = [float(value) for value in re.findall(r"^\s+B\d+\s+(\S+)", path.read_text(), re.MULTILINE)]
    data = np.loadtxt(path, skiprows=60)
    model = AlphaRegressor(fit_intercept=name != "NoInt1")
    model.learn_many(data[:, 1:] if degree is None else data[:, 1:2] ** np.arange(1, degree + 1), data[:, 0])
    found = [model.intercept] * model.fit_intercept + list(model.weights.values())
    np.testing.assert_allclose(found, certified, rtol=10.0**-digits)


def test_recovers_an_ill_conditioned_polynomial():
    powers = np.arange(21.0)[:, None] ** np.arange(1, 6)
    model = AlphaRegressor()
    model.learn_many(powers, 1 + powers.sum(axis=1))
    np.testing.assert_allclose([model.intercept, *model.weights.values()], 1, rtol=1e-8)


def scenario():
    X, y = naive.linear_stream(5, 420, 4)
    X[::9, 1], y[330:] = np.nan, y[330:] + 6
    times = 1.7e9 + 3600.0 * np.arange(420)
    watcher, robust = Monitor(), Monitor(alpha=1.3)
    for x, target, time in zip(naive.dicts(X), y, times, strict=True):
        watcher.observe(x, target, prediction=x["x0"], time=time, model_version="a")
    robust.observe_many(X[:, :1], y)
    bare = Monitor().observe_many(None, y, time=times)
    return [watcher.report().excess_loss, robust.report().theorem3_bound, bare[-1], len(watcher.alerts)]


def test_the_kernels_give_the_same_with_the_jit_off():
    """Interpreted, every index is checked against its array's bounds."""
    program = "from tests.engine.test_kernels import scenario; print(*scenario())"
    root, environment = Path(__file__).parents[2], os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=root, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(list(map(float, result.stdout.split())), scenario(), rtol=1e-4)


@numba.njit
def raise_in_place(sizes, exponent):
    raised = powers(join(sizes[0], sizes[1], sizes[2], sizes[3]), exponent)
    for at in range(4):
        sizes[at] = lane(raised, at)


@pytest.mark.parametrize("exponent", [1.0001, 1.3, 1.9999])
def test_four_powers_at_once_equal_one_at_a_time(exponent):
    rng = np.random.default_rng(0)
    for sizes in [
        [0.0, 1.0, 2**0.5, 2.0],
        *10 ** rng.uniform(-99, 99, (200, 4)),
        *rng.uniform(0, 4, (200, 4)),
    ]:
        words = np.array(sizes)
        raise_in_place(words, exponent)
        assert words.tolist() == pytest.approx([size**exponent for size in sizes], rel=1e-11, abs=0)
