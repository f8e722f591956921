import pickle

import numpy as np
import pytest
from scipy import optimize

from online import theory
from online.erm import ERMTracker, ExponentialRates, FiniteClass, LinearSystem, Moments


def in_ball(radius):
    return {"constraints": {"type": "ineq", "fun": lambda g: radius**2 - g @ g}}


def absolute_loss(rows, action):
    return np.abs(rows - action).sum(axis=1)


ROWS = np.random.default_rng(0).exponential([0.2, 1, 4], size=(400, 3))
CASES = [
    (Moments(9), lambda g: ((ROWS - g) ** 2).sum(axis=1), 3, in_ball(9)),
    (Moments(2), lambda g: ((ROWS - g) ** 2).sum(axis=1), 3, in_ball(2)),
    (LinearSystem(20), lambda g: (ROWS[:, 2] - ROWS[:, :2] @ g) ** 2, 2, in_ball(20)),
    (LinearSystem(1), lambda g: (ROWS[:, 2] - ROWS[:, :2] @ g) ** 2, 2, in_ball(1)),
    (ExponentialRates(0.5, 3), lambda g: ROWS @ g - np.log(g).sum(), 3, {"bounds": [(0.5, 3)] * 3}),
]


@pytest.mark.parametrize(("problem", "losses", "size", "region"), CASES)
def test_the_estimate_is_the_constrained_minimiser_however_the_rows_come(problem, losses, size, region):
    best = optimize.minimize(
        lambda g: losses(g).mean(), np.full(size, 0.6), method="SLSQP", tol=1e-12, **region
    )
    tracker = ERMTracker(problem)
    for row in ROWS[:7]:
        tracker.observe(row[:2], row[2])
    tracker = pickle.loads(pickle.dumps(tracker))
    tracker.observe_many(ROWS[7:100, :2], ROWS[7:100, 2])
    tracker.observe_many(ROWS[100:])
    assert tracker.estimate == pytest.approx(best.x, abs=1e-4)
    assert tracker.report().empirical_risk == pytest.approx(best.fun)
    infimum = -3 * np.log(3) if isinstance(problem, ExponentialRates) else 0
    assert (losses(tracker.estimate) - infimum <= problem.dominate(ROWS)).all()


def test_system_identification_gives_the_known_radius():
    rng = np.random.default_rng(1)
    tracker = ERMTracker(LinearSystem(radius=2))
    X = rng.normal(size=(1_000_000, 4))
    tracker.observe_many(X, 2 * X[:, 0] + rng.normal(size=len(X)))
    report = tracker.report()
    assert 73.5 < report.orlicz_norm < 73.5 * 1.07
    assert report.radius == pytest.approx(200.048 * report.orlicz_norm / 73.5, rel=1e-5)
    assert report.vacuous
    assert not report.heavy_tails
    n = report.events + tracker.events_until(1)
    before, after = theory.erm_radius([n - 1, n], 0.05, report.orlicz_norm, 1, 5, 4)
    assert before > 1 >= after
    assert tracker.events_until(1e3) == 0


def test_a_given_norm_is_used_from_the_first_event():
    tracker = ERMTracker(Moments(1), orlicz_norm=7, order=2, confidence=0.99)
    assert (tracker.estimate, tracker.report().radius, tracker.events_until(1)) == (None, None, None)
    tracker.observe(0.5)
    assert tracker.report().radius == pytest.approx(theory.erm_radius(1, 0.01, 7, 2, 2))


def test_the_report_says_why_not_to_rely_on_the_radius():
    heavy, early = ERMTracker(Moments(1)), ERMTracker(Moments(1), order=0.01)
    for tracker in (heavy, early):
        tracker.observe_many(np.random.default_rng(2).standard_t(2, 5000))
    assert heavy.report().heavy_tails
    assert "too heavy" in heavy.report().note
    assert early.report().radius is None
    assert "side conditions" in early.report().note


def test_a_users_loss_is_minimised_over_their_actions():
    tracker = ERMTracker(FiniteClass(absolute_loss, lambda rows: np.abs(rows) + 9, range(10)))
    tracker.observe_many([1, 2, np.nan, 3, 8, 50, None])
    report = tracker.report()
    assert (tracker.estimate, report.empirical_risk, report.events, report.skipped) == (3, 11, 5, 2)


@pytest.mark.parametrize(
    ("problem", "bad", "message"),
    [
        (
            FiniteClass(absolute_loss, lambda rows: np.full(len(rows), 9), [0, 1]),
            [[1, 1], [20, 1]],
            "loses 21",
        ),
        (ExponentialRates(1, 2), [[1, 1], [1, -1]], "at least 0, not -1"),
        (Moments(1), [[1, 2, 3]], "rows of 2 numbers"),
        (Moments(1), [["a", "b"]], "must hold numbers"),
    ],
)
def test_a_refused_batch_changes_nothing(problem, bad, message):
    tracker = ERMTracker(problem)
    tracker.observe_many(np.ones((40, 2)))
    before = tracker.report()
    with pytest.raises(ValueError, match=message):
        tracker.observe_many(bad)
    assert tracker.report() == before


@pytest.mark.parametrize("seed", range(10))
def test_a_linear_system_is_solved_whatever_the_units_of_its_inputs(seed):
    rng = np.random.default_rng(seed)
    X, units = rng.normal(size=(500, 5)), 10.0 ** rng.integers(-9, 10, 5)
    y = X.sum(axis=1) + rng.normal(size=500)
    tracker = ERMTracker(LinearSystem(radius=1e12))
    tracker.observe_many(X * units, y)
    np.testing.assert_allclose(tracker.estimate * units, np.linalg.lstsq(X, y)[0], rtol=1e-6)
