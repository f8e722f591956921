"""An alert's figures stay true beside wild predictions."""

import numpy as np
import pytest

from online import Monitor


def pages_for(y, prediction):
    monitor = Monitor()
    monitor.observe_many(None, y, prediction=prediction)
    return [alert for alert in monitor.alerts if alert.pages]


@pytest.mark.parametrize("wild", [99_999, 1e30])
def test_one_wild_prediction_is_not_in_a_later_pages_figures(wild):
    y, prediction = np.random.default_rng(0).normal(30, 1, 4400), np.full(4400, 30.0)
    prediction[3950], y[4000:] = wild, y[4000:] + 3
    (page,) = pages_for(y, prediction)
    assert (page.observed, page.expected) == pytest.approx((33, 30), abs=1)


@pytest.mark.parametrize("factor", [1e3, 1e9])
def test_predictions_in_the_wrong_unit_page_once(factor):
    y, prediction = np.random.default_rng(0).normal(30, 1, 4400), np.full(4400, 30.0)
    prediction[4000:] *= factor
    (page,) = pages_for(y, prediction)
    assert page.expected == pytest.approx(30 * factor, rel=0.05)
