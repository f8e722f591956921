from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from online import Monitor

EVENTS = 6000


class Shop(NamedTuple):
    """Deliveries, and a model that predicts their minutes as well as any can."""

    X: pd.DataFrame
    y: np.ndarray
    prediction: np.ndarray
    noise: np.ndarray
    rng: np.random.Generator

    def after(self, event=3000, until=EVENTS):
        return (event <= np.arange(EVENTS)) & (np.arange(EVENTS) < until)

    def watch(self, X=None, y=None, prediction=None, settings=None, **rest):
        monitor = Monitor(**settings or {})
        X, y = self.X if X is None else X, self.y if y is None else y
        monitor.observe_many(X, y, prediction=self.prediction if prediction is None else prediction, **rest)
        return monitor

    def alerts(self, *arguments, **rest):
        return [alert for alert in self.watch(*arguments, **rest).alerts if alert.kind != "spike"]


def make_shop(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "km": rng.uniform(1, 10, EVENTS),
            "temp": rng.normal(20, 4, EVENTS),
            "items": rng.integers(1, 9, EVENTS).astype(float),
            "hour": rng.integers(24, size=EVENTS).astype(float),
            "city": rng.choice(["Oslo", "Rome", "Bern", "Riga", "Kyiv", "Graz", "Pisa", "Lund"], EVENTS),
        }
    )
    truth = (20 + 3 * X["km"] - 0.3 * X["temp"] + X["items"] + 4 * (X["city"] == "Rome")).to_numpy()
    noise = rng.normal(0, 2, EVENTS)
    return Shop(X, truth + noise, truth, noise, rng)


@pytest.fixture(params=[0, 1, 2])
def shop(request):
    return make_shop(request.param)


@pytest.fixture
def one_shop():
    return make_shop(3)
