"""The detector's kernels against slow, obvious references."""

from datetime import date, timedelta
from math import isnan, log, nan

import numpy as np
import pytest

from online import Monitor
from online.kernels import clock as clocks
from online.kernels.compiler.lanes import join, lane
from online.kernels.detect import candidates as guessing
from online.kernels.detect import course as courses
from online.kernels.detect import departure as departures
from online.kernels.detect import evidence as betting
from online.kernels.detect import ring as rings
from online.kernels.detect import surprise as surprises
from online.kernels.detect.baseline import Baseline, fit_row, learn_row
from online.kernels.detect.usual import Usual
from online.kernels.stream import Stream

seeds = pytest.mark.parametrize("seed", range(3))


def lanes(values):
    return np.array([lane(values, at) for at in range(4)])


def ticked(times):
    clock = clocks.Clock.allocate()
    return clock, [clocks.tick(clock, time, nan) for time in times]


@seeds
def test_the_clock_finds_the_median_gap_and_the_longest_pause(seed):
    rng = np.random.default_rng(seed)
    gaps = np.where(rng.random(1500) < 0.05, rng.uniform(200, 3000, 1500), rng.uniform(55, 65, 1500))
    times = 1.7e9 + np.cumsum(gaps)
    clock, trusted = ticked(times.tolist())
    longest = np.argmax(np.diff(times))
    assert (trusted, clock.timed, clock.first, clock.last) == (times.tolist(), 1500, times[0], times[-1])
    assert (clock.pause_start, clock.pause_end) == (times[longest], times[longest + 1])
    assert clock.step == pytest.approx(np.median(gaps), rel=0.1)


@pytest.mark.parametrize("far", [4e9, 1e3])
def test_a_far_time_counts_only_if_the_next_bears_it_out(far):
    usual = [1.7e9 + 60 * n for n in range(20)]
    clock, trusted = ticked([*usual[:10], far, *usual[10:]])
    assert (isnan(trusted[10]), clock.bad, clock.last, clock.step) == (True, 1, usual[-1], 60)
    clock, trusted = ticked([*usual, far, far + 60])
    assert (trusted[-1], clock.last) == (far + 60, far + 60)


def filled_ring(seed, per_day=6):
    """A ring, and all that was written to it by slot. Slots are skipped, also for days on end."""
    rng, ring, written = np.random.default_rng(seed), rings.Ring.allocate(ring=rings.CELLS), {}
    slot = 20_000 * per_day + seed
    rings.lay_out(ring, per_day, slot, 100.0, 2.0)
    for _ in range(250):
        slot += int(rng.choice([1, 2, 3 * per_day], p=[0.9, 0.09, 0.01]))
        written[slot] = float(rng.integers(200))
        rings.advance(ring, slot)
        rings.write(ring, slot, written[slot])
    return ring, {each: mean for each, mean in written.items() if each > slot - 28 * per_day}


def earlier_days(written, slot, keep=lambda day: True):
    """This slot's means on the 28 days before, latest first. `keep` chooses among their dates."""
    days = {back: date(1970, 1, 1) + timedelta(slot // 6 - back) for back in range(1, 29)}
    return [
        written[slot - 6 * back] for back, day in days.items() if slot - 6 * back in written and keep(day)
    ]


@seeds
def test_the_ring_holds_the_last_four_weeks_and_nothing_else(seed):
    ring, written = filled_ring(seed)
    slots = range(ring.newest - rings.DAYS * ring.per_day + 1, ring.newest + 1)
    held = [
        ring.means[slot % ring.per_day * rings.DAYS + slot // ring.per_day % rings.DAYS] for slot in slots
    ]
    np.testing.assert_array_equal(
        ring.origin + ring.unit * np.array(held, float), [written.get(slot, nan) for slot in slots]
    )


@seeds
def test_the_candidates_are_medians_of_days_of_like_days_and_of_weeks(seed):
    ring, written = filled_ring(seed)
    candidates, compared = guessing.Candidates.allocate(), 0
    for slot in range(ring.newest + 1, ring.newest + 7):
        today = date(1970, 1, 1) + timedelta(slot // 6)
        daily = earlier_days(written, slot)[:7]
        alike = earlier_days(written, slot, lambda day, of=today: (day.weekday() > 4) == (of.weekday() > 4))[
            :11
        ]
        weekly = earlier_days(written, slot, lambda day, of=today: day.weekday() == of.weekday())
        found = lanes(guessing.medians_of(candidates, ring, slot))
        assert found[guessing.DAILY] == np.median(daily)
        # Between two middle values, the daily median chooses.
        assert found[guessing.ALIKE] == np.median([*alike, *[np.median(daily)] * (1 - len(alike) % 2)])
        if len(weekly) > 2:
            compared += 1
            assert found[guessing.WEEKLY] == np.median(weekly)
    assert compared


@pytest.mark.parametrize("best", range(4))
def test_the_candidate_that_misses_least_gets_the_weight(best):
    candidates, rng = guessing.Candidates.allocate(), np.random.default_rng(best)
    for misses in rng.normal(size=(300, 4)) * np.where(np.arange(4) == best, 1, 3):
        guessing.weigh(candidates, join(*misses), 100.0, 10.0, False)
        guessing.follow_levels(candidates, join(nan, 0.0, 0.0, 0.0), join(*misses), 0.0, 10.0)
    assert candidates.weights.tolist() == np.eye(4)[best].tolist()


def faded(values, rate):
    """The running mean by its definition, as a weighted sum."""
    return rate * (1 - rate) ** np.arange(len(values))[::-1] @ values


@seeds
def test_a_gauge_is_a_running_mean_less_a_slower_one(seed):
    departure, residuals = departures.Departure.allocate(), np.random.default_rng(seed).uniform(-1, 1, 200)
    departure.scales[0], departure.weights[0] = 2.0, 1e12
    gauges = [departures.measure(departure, each, 0.0, 0.0, False, False) for each in residuals][-1]
    rates = zip(departures.MEAN_RATES, departures.LEVEL_RATES, strict=True)
    assert lanes(gauges) == pytest.approx(
        [(faded(residuals, a) - faded(residuals[:-1], b)) / 2 for a, b in rates]
    )


def test_each_band_learns_its_own_scale_so_gauges_have_one_size_by_night_and_day():
    departure, rng, sizes = departures.Departure.allocate(), np.random.default_rng(0), {1.0: [], 10.0: []}
    for n in range(3000):
        expected, noise = (1000.0, 10.0) if n // 250 % 2 else (0.0, 1.0)
        departures.choose_band(departure, expected)
        gauges = departures.measure(departure, noise * rng.normal(), 1e-6, 0.0, True, n < 20)
        if n >= 2000 and n % 250 > 50:
            sizes[noise].append(abs(lane(gauges, departures.EVENT)))
    assert [np.mean(each) for each in sizes.values()] == pytest.approx([1, 1], abs=0.2)


def test_surprise_tracks_quantiles_and_an_incident_hardly_moves_them():
    surprise, gauges = surprises.Surprise.allocate(), 2 * np.random.default_rng(0).standard_t(4, (8000, 4))
    for row in gauges:
        surprises.judge(surprise, join(*row), 60.0, True, False)
    for found, share in ((surprise.common, 0.9), (surprise.rare, 0.99)):
        assert found == pytest.approx(np.quantile(abs(gauges), share, axis=0), rel=0.15)
    before = surprise.rare.copy()
    for _ in range(10):
        surprises.judge(surprise, join(1e9, 1e9, 1e9, 1e9), 60.0, True, False)
    assert surprise.rare == pytest.approx(before, rel=0.1)


def test_decades_follow_the_power_law_through_the_two_quantiles():
    surprise = surprises.Surprise.allocate()
    surprise.common[:], surprise.rare[:], surprise.outlier[:] = 3.0, 5.0, 4.0
    assert not surprises.judge(surprise, join(4.9, -4.9, 0.0, 1.0), 60.0, False, False)
    assert surprises.judge(surprise, join(20.0, -60.0, 4.0, 0.0), 60.0, False, False)
    decades = [2 + log(size / 5) / log(5 / 3) for size in (20, 60)]
    assert surprise.decades == pytest.approx([decades[0], -decades[1], 0, 0])


@pytest.mark.parametrize("sign", [1, -1])
@seeds
def test_an_onset_is_the_least_squares_step(seed, sign):
    rng, course = np.random.default_rng(seed), courses.Course.allocate()
    residuals = 7 + rng.normal(size=32) + 3 * sign * (np.arange(32) >= rng.integers(10, 30))
    course.latest = int(rng.integers(32))
    course.residuals[:], course.times[:] = (
        np.roll(a, course.latest + 1) for a in (residuals, 60.0 * np.arange(32))
    )
    courses.open_jump(course, 1031, float(sign), 7.0)
    onset = np.argmin(
        [((residuals[:at] - 7) ** 2).sum() + (32 - at) * residuals[at:].var() for at in range(32)]
    )
    assert (course.began, course.began_time) == (1000 + onset, 60 * onset)
    assert course.mean == pytest.approx(residuals[onset:].mean() - 7)


@pytest.mark.parametrize(("step", "events"), [(60.0, 8), (300.0, 2), (3600.0, 1)])
def test_a_departure_ends_after_eight_calm_events_or_ten_calm_minutes(step, events):
    course, clock = courses.Course.allocate(), clocks.Clock.allocate()
    course.depth, clock.step = 20.0, step
    lasting = [courses.endures(course, clock, shown, 1.0, 5.0) for shown in [20.0] * 30 + [0.0] * 10]
    assert lasting.index(False) == 29 + events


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


@pytest.mark.parametrize("lags", [0, 2])
def test_the_baseline_is_least_squares_without_the_lags(lags):
    rng, monitor = np.random.default_rng(0), Monitor(lags=lags)
    X = rng.normal(size=(100, 3)) + 100
    y = X @ [1, 2, 3] + rng.normal(size=100)
    monitor.observe_many(X[:10], y[:10])
    baseline, fitted = Baseline(Baseline.allocate(width=8).words, padded=True), 0.0
    for row in range(10, 100):
        monitor.observe_many(X[row : row + 1], y[row : row + 1])
        stream = Stream(monitor._tracker.state.words, padded=True)
        fitted = fit_row(baseline, stream.model, stream.history, y[row])
        learn_row(baseline, stream.model, stream.history, y[row] - fitted, 1e9)
    design = np.column_stack([np.ones(100), X - 100])
    assert fitted == pytest.approx(design[-1] @ np.linalg.lstsq(design[10:-1], y[10:-1])[0], abs=1e-6)
