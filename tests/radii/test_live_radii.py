import subprocess
import sys

import numpy as np
import pytest
from scipy import signal, stats

from benchmarks.radii import COEFFICIENTS, draw, excess_risk, measure
from online import AlphaRegressor, Fleet, Monitor, Report, theory
from online.kernels.stream import Stream

FIELDS = ("risk_radius", "erm_radius", "orlicz_norm", "parameter_radius")


def report_on(X, y, alpha=2, **settings):
    monitor = Monitor("regression", alpha, **settings)
    monitor.observe_many(X, y)
    return monitor.report()


def gaussian(events, seed=0):
    return draw("Gaussian", events, np.random.default_rng(seed))


def test_block_sums_match_a_naive_computation():
    X, y = gaussian(300)
    monitor = Monitor("regression")
    monitor.observe_many(X, y)
    design, blocks, block, closed = np.column_stack([np.ones(300), X - X[0]]), [], [], 0
    for t, row in enumerate(design):
        score = np.zeros(4)
        if t >= 4:
            innovations = [
                row[j] - row[:j] @ np.linalg.lstsq(design[:t, :j], design[:t, j])[0] for j in range(4)
            ]
            score = (y[t] - row @ np.linalg.lstsq(design[: t + 1], y[: t + 1])[0]) * np.array(innovations)
        block.append(score)
        if len(block) > np.sqrt(closed) / 4:
            blocks.append(np.sum(block, axis=0))
            closed, block = t + 1, []
    sums, scores = np.array(blocks), Stream(monitor._tracker.state.words).radii.scores
    trails = [sum((0.85 ** (b - 1 - a) * sums[a] for a in range(b)), np.zeros(4)) for b in range(len(sums))]
    assert np.tril(scores.squares) == pytest.approx(np.tril(sums.T @ sums))
    assert scores.with_previous == pytest.approx((sums[1:] * sums[:-1]).sum(axis=0))
    assert scores.with_trail == pytest.approx((sums * trails).sum(axis=0))


@pytest.mark.parametrize(("alpha", "expected"), [(2, 2.0), (1.5, 1.3917), (1, 1.2533)])
def test_dispersions_approach_their_true_value(alpha, expected):
    # For unit normal noise, E ψ² / E ψ'.
    assert report_on(*gaussian(300_000), alpha).risk_dispersions == pytest.approx([expected] * 4, rel=0.15)


@pytest.mark.parametrize("noise", ["t(5)", "Gaussian × |x₀|"])
def test_the_benchmarks_excess_risk_matches_a_simulation(noise):
    X, y = draw(noise, 500_000, np.random.default_rng(1))
    errors, design = np.array([0.3, -0.4, 0.2, 0.1]), np.column_stack([np.ones(len(X)), X])
    off, best = (
        np.mean(np.abs(y - design @ theta) ** 1.5) for theta in (COEFFICIENTS + errors, COEFFICIENTS)
    )
    assert excess_risk(errors[None], noise, 1.5)[0] == pytest.approx(off - best, rel=0.02)


@pytest.mark.parametrize(
    ("noise", "alpha"), [("Gaussian × |x₀|", 2), ("t(5)", 1.5), ("Gaussian", 1), ("AR(1), 0.8", 2)]
)
def test_the_risk_radius_holds_and_is_tight(noise, alpha):
    result = measure(noise, alpha, paths=100, events=5000, checks=6)
    assert min(result.held, result.intervals_held) >= 0.94
    assert 1 < result.least_ratio < result.most_ratio < 5.5
    assert result.withheld < 0.1


def test_autocorrelation_widens_the_radius_or_withholds_it():
    X, y = gaussian(5000)
    errors = np.random.default_rng(1).normal(size=5000)
    plain = report_on(X, errors)
    correlated = report_on(X, signal.lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], errors))
    assert correlated.risk_radius > 15 * plain.risk_radius  # the intercept's variance is 39 times as large
    assert any("autocorrelated" in note for note in correlated.notes)
    for alpha in (1, 2):
        for drifting in (errors.cumsum(), y + 5 * (np.arange(5000) > 2500)):
            report = report_on(X, drifting, alpha)
            assert (report.risk_radius, report.coefficient_intervals, report.events_until(1).risk) == (
                None,
            ) * 3
            assert any("no risk radius" in note for note in report.notes)


@pytest.mark.parametrize(("alpha", "rate"), [(1, 0.3), (1, 2), (1.2, 0.01)])
def test_counts_that_tie_with_the_fit_do_not_make_the_radius_too_narrow(alpha, rate):
    rng, values = np.random.default_rng(0), np.arange(20)
    masses, probes = stats.poisson.pmf(values, rate), rng.normal(size=(500, 3))
    least = (np.abs(np.linspace(0, 3, 3001)[:, None] - values) ** alpha @ masses).min()
    for _ in range(15):
        # A run of rare counts may raise an alert, and a stream that has shifted gets no radius.
        report = report_on(rng.normal(size=(20_000, 3)), rng.poisson(rate, 20_000), alpha, min_change=100)
        predictions = report.intercept + probes @ list(report.coefficients.values())
        assert (
            (np.abs(predictions[:, None] - values) ** alpha @ masses).mean() - least
            < report.risk_radius
            < 0.01
        )


@pytest.mark.parametrize(("alpha", "degrees"), [(2, 5), (1, 3)])
def test_heavy_noise_is_flagged_though_the_features_are_light(alpha, degrees):
    X, y = gaussian(100_000)
    assert report_on(X, y + np.random.default_rng(1).standard_t(degrees, len(y)), alpha).erm_heavy_tails
    assert not report_on(X, y, alpha).erm_heavy_tails


def test_intervals_are_the_shadows_of_the_radius():
    X, y = gaussian(1000)
    X = X @ [[1, 1, 0], [0, 1, 0], [0, 0, 50]] + [10, 0, -300]
    report, design = report_on(X, y), np.column_stack([np.ones(1000), X])
    reach = np.sqrt(1000 * report.risk_radius * np.linalg.inv(design.T @ design).diagonal())
    fit = np.linalg.lstsq(design, y)[0]
    intervals = [report.intercept_interval, *report.coefficient_intervals.values()]
    assert np.array(intervals) == pytest.approx(np.column_stack([fit - reach, fit + reach]))


@pytest.mark.parametrize("alpha", [1, 1.3, 2])
def test_the_default_radii_follow_the_units_of_the_data(alpha):
    X, y = gaussian(3000)
    plain, moved = report_on(X, y, alpha), report_on(X * [1e-5, 1e4, 1] + [0, 7, 1.7e9], 1e3 * y + 1e9, alpha)
    for name in FIELDS[:3]:
        assert getattr(moved, name) == pytest.approx(getattr(plain, name) * 1e3**alpha, rel=2e-3)


@pytest.mark.parametrize("alpha", [1, 2])
def test_an_idle_column_changes_no_bit_and_a_late_one_gets_an_interval(alpha):
    X, y = gaussian(1500)
    plain, padded = report_on(X, y, alpha), report_on(np.column_stack([X, np.zeros(1500)]), y, alpha)
    for name in (*FIELDS, "coefficient_intervals"):
        assert getattr(padded, name) == getattr(plain, name)
    monitor = Monitor("regression", alpha)
    monitor.observe_many(X[:700, :2], y[:700] - 0.5 * X[:700, 2])
    monitor.observe_many(X[700:] * [1, 1, 1e6], y[700:])
    low, high = monitor.report().coefficient_intervals["x2"]
    assert 0 < low < 0.5e-6 < high < 1e-6
    assert monitor.report().erm_radius < 100 * plain.erm_radius


@pytest.mark.parametrize(("alpha", "order"), [(2, 1), (1.5, 0.5), (1, 2)])
def test_the_erm_radius_is_theorem_3_1_for_the_users_class(alpha, order):
    X, y = gaussian(20_000)
    report = report_on(X + 1, y, alpha, parameter_radius=3, orlicz_order=order, confidence=0.9)
    exact = theory.orlicz_norm((np.abs(y) + 3 * np.sqrt(1 + ((X + 1) ** 2).sum(axis=1))) ** alpha, order)
    assert exact < report.orlicz_norm < 1.07 * exact
    u = (np.sqrt(np.log((40_000 + 4 * (4 * np.e * 20_000 / 5) ** 5) / 0.1)) + 20_000**-0.5) ** 2
    assert report.erm_radius == pytest.approx(4 * report.orlicz_norm * u ** (0.5 + 1 / order) / 20_000**0.5)
    assert report.erm_vacuous
    assert not report.erm_heavy_tails


def test_the_default_class_is_standardised_and_holds_the_fit():
    X, y = gaussian(5000)
    z, target = ((values[100:] - values[:100].mean(axis=0)) / values[:100].std(axis=0) for values in (X, y))
    exact = theory.orlicz_norm((np.abs(target) + 2 * np.sqrt(1 + (z**2).sum(axis=1))) ** 2) * y[:100].var()
    assert exact < report_on(X, y).orlicz_norm < 1.07 * exact
    close = np.column_stack([X[:, 1], X[:, 1] + 0.01 * X[:, 0]])
    assert report_on(close, X[:, 0] + 0.1 * X[:, 2]).parameter_radius == pytest.approx(
        100 * np.sqrt(2), rel=0.25
    )


def test_the_report_says_what_is_wrong_with_the_erm_radius():
    X, y = gaussian(20_000)
    assert "too heavy" in report_on(X, np.random.default_rng(0).standard_t(2.5, 20_000)).erm_note
    assert "another model" in report_on(X, y, parameter_radius=1).erm_note
    failing = report_on(X[:300], y[:300], orlicz_order=0.01)
    assert failing.erm_radius is None
    assert "side conditions" in failing.erm_note
    given = report_on(X, y, orlicz_norm=0.01)
    assert (given.orlicz_norm, given.erm_vacuous, given.erm_note) == (0.01, False, None)


def test_there_are_no_radii_in_warm_up_and_no_nan_for_a_constant():
    X, y = gaussian(300)
    early, constant = report_on(X[:150], y[:150]), report_on(X, np.full(300, 4.0))
    assert (early.risk_radius, early.erm_radius, early.events_until(1)) == (None, None, (None, None))
    assert (constant.risk_radius, constant.erm_radius) == (0, None)


def test_the_events_needed_really_bring_the_radius_down():
    X, y = gaussian(60_000)
    fleet = Fleet(model="regression", tolerance=0.001)
    fleet.observe_many(["a"] * 5000, X[:5000], y[:5000])
    report = Report.model_validate_json(fleet.report("a").model_dump_json())
    risk, erm = report.events_until(0.001)
    assert (risk, erm) == (report.risk_events_needed, report.erm_events_needed)
    assert report_on(X[: 5000 + int(risk)], y[: 5000 + int(risk)]).risk_radius == pytest.approx(
        0.001, rel=0.3
    )
    assert theory.erm_radius(5000 + erm, 0.05, report.orlicz_norm, 1, 5, 4) == pytest.approx(0.001)
    assert report.events_until(1e9) == (0, 0)


def test_watched_and_pretrained_models_and_those_without_an_intercept_have_radii():
    X, y = gaussian(3000)
    trained, watcher = AlphaRegressor(1.5), Monitor()
    trained.learn_many(X[:500], y[:500])
    watcher.observe_many(X, y, prediction=np.tanh(X[:, 0]))
    for monitor in (Monitor(trained), Monitor(AlphaRegressor(fit_intercept=False)), watcher):
        if monitor is not watcher:
            monitor.observe_many(X, y)
        report = monitor.report()
        low, high = report.coefficient_intervals["x1"]
        assert -1.3 < low < -1 < high < -0.7
        assert 0 < report.risk_radius < report.erm_radius


def test_a_report_imports_nothing_heavy():
    script = """
import sys, numpy, online
monitor = online.Monitor()
monitor.observe_many(None, numpy.random.default_rng(0).normal(size=300))
before = set(sys.modules)
assert monitor.report().erm_radius
assert not [name for name in set(sys.modules) - before if name.startswith("scipy")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
