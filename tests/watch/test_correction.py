"""The correctable share, and the correction itself."""

import numpy as np
import pytest

from online import Fleet, Monitor

MISFITS = {
    "bias": lambda X: 3.0 + 0 * X["km"],
    "slope": lambda X: X["km"] - 5.5,
    "bend": lambda X: 4 * np.sin(X["hour"] / 2) * (X["km"] > 4),
}


@pytest.mark.parametrize("misfit", MISFITS)
def test_the_share_is_near_the_best_possible_and_is_realised(shop, misfit):
    y = shop.y + MISFITS[misfit](shop.X).to_numpy()
    monitor = shop.watch(shop.X[:5000], y[:5000], shop.prediction[:5000])
    share, ahead = monitor.report().correctable_share, slice(5000, None)
    corrected = [
        monitor.correct(x, p)
        for x, p in zip(shop.X[ahead].to_dict("records"), shop.prediction[ahead], strict=True)
    ]
    loss = np.sum((y - shop.prediction)[ahead] ** 2)
    assert share == pytest.approx(1 - np.sum((y[ahead] - corrected) ** 2) / loss, abs=0.1)
    assert share == pytest.approx(1 - np.sum(shop.noise[ahead] ** 2) / loss, abs=0.15)


def test_correct_changes_nothing_and_is_what_the_scores_hold(one_shop):
    shop, y = one_shop, one_shop.y + one_shop.X["km"].to_numpy()
    monitor, twin = (shop.watch(shop.X[:2000], y[:2000], shop.prediction[:2000]) for _ in range(2))
    x, given = shop.X.iloc[2000].to_dict(), shop.prediction[2000]
    corrected, interval = monitor.correct(x, given), monitor.correct_interval(x, given)
    rest = shop.X[2000:], y[2000:], shop.prediction[2000:]
    scores, twins = monitor.score_many(*rest), twin.score_many(*rest)
    assert np.array_equal(scores.corrected, twins.corrected)
    assert corrected == scores.corrected[0] != given
    assert interval == pytest.approx((scores.corrected_lower[0], scores.corrected_upper[0]))
    assert np.mean(
        (scores.corrected_lower <= y[2000:]) & (y[2000:] <= scores.corrected_upper)
    ) == pytest.approx(0.9, abs=0.03)
    assert np.mean(scores.corrected_upper - scores.corrected_lower) < 0.8 * np.mean(
        scores.upper - scores.lower
    )


def test_with_late_labels_the_share_is_what_was_to_be_had_when_serving():
    """The error wanders, so the last label tells much of the next error, and a label 200 events late nothing."""
    rng, fleet, error = np.random.default_rng(0), Fleet(), 0.0
    errors = [error := 0.97 * error + rng.normal() for _ in range(4000)]
    shares = {"prompt": [], "late": []}
    for number in range(4000):
        for key, lag in (("prompt", 0), ("late", 200)):
            fleet.predict(key, {"x": rng.normal()}, id=number, prediction=0.0)
            if number >= lag:
                fleet.label(key, number - lag, errors[number - lag])
            if number >= 1000 and number % 200 == 0:
                shares[key].append(fleet.report(key).correctable_share)
    assert np.median(shares["late"]) < 0.1 < 0.3 < np.median(shares["prompt"])


def test_counts_are_not_corrected_below_zero():
    rng, monitor = np.random.default_rng(0), Monitor()
    rate = rng.uniform(0, 20, 2000)
    monitor.observe_many(None, rng.poisson(rate), prediction=rate + 5)
    assert monitor.correct(None, 15.0) == pytest.approx(10, abs=1)
    assert monitor.correct(None, 1.0) == monitor.correct_interval(None, 1.0)[0] == 0


def test_a_new_monitor_leaves_a_prediction_as_it_is():
    assert Monitor().correct({"km": 1}, 7.5) == 7.5


def test_what_cannot_be_corrected_is_refused():
    monitor = Monitor()
    for missing, words in ((None, "no prediction"), (np.nan, "finite")):
        with pytest.raises(ValueError, match=words):
            monitor.correct({"km": 1}, missing)
    monitor.observe({"km": 1}, 2.0)
    with pytest.raises(ValueError, match="makes its own predictions"):
        monitor.correct({"km": 1}, 2.0)
