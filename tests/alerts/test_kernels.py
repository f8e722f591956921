"""The kernels against slow, obvious references."""

import numpy as np
import pytest

from online import Monitor
from online.kernels.compiler.lanes import join
from online.kernels.detect import evidence as betting
from online.kernels.detect.alarm import RANGING
from online.kernels.detect.profile import Profile, expect, learn_profile
from online.kernels.detect.usual import Usual
from online.kernels.detect.weekly import Weekly, learn_week, weekly_offset


def alarm_after(X, y, prediction=None, **settings):
    monitor = Monitor(**settings)
    monitor.observe_many(X, y, prediction=prediction)
    return monitor._tracker.stream.alarm


def sum_over_starts(factors):
    """The Shiryaev-Roberts statistic by its definition: the wealth of one gambler for each starting event."""
    return sum(np.prod(factors[start:]) for start in range(len(factors)))


def test_wealth_is_the_sum_over_all_starting_events():
    residuals, stakes = np.random.default_rng(0).normal(0.3, 2, (2, 40))
    evidence, usual = betting.Evidence.allocate(), Usual.allocate()
    usual.per_core = usual.per_recent_core = 1
    evidence.means[:] = 5
    for residual, stake in zip(residuals, stakes, strict=True):
        usual.white = residual
        betting.bet_against_past(evidence, usual)
        betting.bet_on_corrections(evidence, 0, join(stake, 0, 0, 0), residual)
    scores, stakes = residuals.clip(-3.2, 3.2), stakes.clip(-0.45, 0.45)
    assert evidence.wealth[[0, 5, 8]] == pytest.approx(
        [
            sum_over_starts((1 + 0.5 * scores / 8) ** 8 / (5 * 1.004)),
            sum_over_starts((1 + 0.27 * scores**2 / 8) ** 8 / (5 * 1.004)),
            sum_over_starts(1 + stakes * residuals.clip(-2, 2) - 0.06 * abs(stakes)),
        ]
    )


@pytest.mark.parametrize("alpha", [1, 1.2, 1.5, 2])
def test_a_gain_is_what_a_correction_made_beforehand_saved(alpha):
    residuals = 0.1 + np.random.default_rng(0).normal(size=1600)
    residuals[:8] = 0.1
    level, saved = 0.0, []
    for residual in residuals:
        saved.append(abs(residual) ** alpha - abs(residual - level) ** alpha)
        level += (residual - level) / 128
    weights = (1 - 8 / 512) ** np.arange(200)[::-1].repeat(8) / 512
    y = np.concatenate([np.resize([-9, 9], RANGING), residuals])
    corrections = alarm_after(None, y, np.zeros(len(y)), alpha=alpha).corrections
    assert corrections.gains[2][0] == pytest.approx(weights @ saved)
    assert corrections.losses[2] == pytest.approx(weights @ abs(residuals) ** alpha)


@pytest.mark.parametrize("lags", [0, 2])
def test_the_baseline_is_least_squares_without_the_lags(lags):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(504, 3)) + 100
    y = X @ [1, 2, 3] + rng.uniform(-1, 1, 504)
    design = np.column_stack([np.ones(504), X - 100])
    past, last = design[RANGING:-1], design[-1]
    error = y[-1] - last @ np.linalg.lstsq(past, y[RANGING:-1])[0]
    leverage = last @ np.linalg.inv(past.T @ past) @ last
    assert alarm_after(X, y, lags=lags).residuals[(504 - RANGING) % 64] == pytest.approx(
        error / np.sqrt(1 + leverage)
    )


def test_a_grown_baseline_is_still_near_the_truth():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(6400, 5)), rng.normal(size=6400)
    residuals = alarm_after(X, 7 + X.sum(axis=1) + noise).residuals
    assert np.mean((np.roll(residuals, RANGING - 1) - noise[-64:]) ** 2) < 0.02


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_the_usual_size_and_correlation(correlation):
    residuals = 3 * np.random.default_rng(0).normal(size=10_000)
    for i in range(1, len(residuals)):
        residuals[i] += correlation * residuals[i - 1]
    usual = alarm_after(None, residuals, np.zeros(10_000)).usual
    assert usual.correlation == pytest.approx(correlation, abs=0.05)
    assert usual.white_variance == pytest.approx(9, rel=0.1)


@pytest.mark.parametrize(("amplitude", "noise", "error"), [(10, 0, 0.15), (0, 1, 0)])
def test_the_profile_learns_a_cycle_but_not_noise(amplitude, noise, error):
    profile, hours = Profile.allocate(), np.arange(3 * 1440) / 60 - 30.5
    cycle, expected = amplitude * np.sin(2 * np.pi * hours / 24), []
    for hour, value in zip(
        hours, cycle + noise * np.random.default_rng(0).normal(size=len(hours)), strict=True
    ):
        expected.append(expect(profile, hour, 0.0))
        learn_profile(profile, value)
    assert expected[:1400] == [0] * 1400
    assert expected[-1440:] == pytest.approx(cycle[-1440:], abs=error)


@pytest.mark.parametrize("repeats", [True, False])
def test_weekly_offsets_are_means_of_earlier_weeks_and_count_only_if_weeks_repeat(repeats):
    rng = np.random.default_rng(0)
    weeks = rng.normal(size=(3, 168, 2)) + 30 * repeats * rng.normal(size=(168, 1))
    weekly = Weekly.allocate(week=168)
    for step, value in enumerate(weeks.ravel()):
        weekly_offset(weekly, 168 + step / 2, np.inf)
        learn_week(weekly, value, True)
    expected = weeks.mean(axis=(0, 2))[0] if repeats else 0
    assert weekly_offset(weekly, 4 * 168, np.inf) == pytest.approx(expected, rel=0.01)
    np.testing.assert_allclose(weekly.offsets, weeks.mean(axis=(0, 2)))
