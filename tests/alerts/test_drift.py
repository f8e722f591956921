import pickle

import numpy as np
import pytest
from river import base, drift, linear_model

from online import LossDriftDetector


def detections(losses, detector=None):
    detector, found = detector or LossDriftDetector(), []
    for step, loss in enumerate(losses):
        detector.update(loss)
        if detector.drift_detected:
            found.append(step)
    return found


def squared_errors(*sizes):
    return (np.repeat(sizes, 2000) * np.random.default_rng(0).normal(size=2000 * len(sizes))) ** 2


@pytest.mark.parametrize("units", [1e-6, 1, 1e6])
def test_each_rise_is_detected_once_and_a_fall_never(units):
    first, second = detections(units * squared_errors(1, 1, 2, 2, 0.5, 0.5, 1))
    assert 4000 <= first < 4100
    assert 12_000 <= second < 12_100


@pytest.mark.parametrize(
    ("before", "after", "count"), [(0.1, 0.3, 1), (0.3, 0.1, 0), (0.95, 0.5, 0), (0, 0.2, 1)]
)
def test_a_classifiers_mistakes(before, after, count):
    mistakes = np.random.default_rng(0).random(6000) < np.repeat([before, after], 3000)
    found = detections(mistakes.tolist())
    assert len(found) == count
    assert all(3000 <= step < 3300 for step in found)


def test_a_lone_or_missing_loss_is_no_drift():
    losses = squared_errors(1, 1)
    losses[[1000, 2000, 3000]] = 1e4, np.nan, 1e30
    assert detections(losses) == []


def test_it_clones_and_pickles_like_any_river_detector():
    detector, losses = LossDriftDetector(false_alert_every=1e6), squared_errors(1, 2)
    detections(losses[:1990], detector)
    assert isinstance(detector, base.DriftDetector)
    assert detector.clone().false_alert_every == 1e6
    copy = pickle.loads(pickle.dumps(detector))
    assert detections(losses[1990:], copy) == detections(losses[1990:], detector) != []


def test_river_retrains_a_classifier_with_it():
    model = drift.DriftRetrainingClassifier(
        linear_model.LogisticRegression(), LossDriftDetector(), train_in_background=False
    )
    first = model.model
    for step, value in enumerate(np.random.default_rng(0).normal(size=2300)):
        assert step > 2000 or model.model is first
        model.learn_one({"x": value}, bool(value > 0) == (step < 2000))
    assert model.model is not first


def test_a_wrong_setting_is_named():
    with pytest.raises(ValueError, match="min_share"):
        LossDriftDetector(min_share=2)
