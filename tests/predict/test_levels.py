"""Text features with more levels than columns."""

import pickle

import numpy as np
import pytest

from online import AdaptiveRegressor
from tests.predict.streams import mean_square, stores


@pytest.mark.parametrize(("levels", "events_each", "limit"), [(5000, 30, 1.15), (100_000, 8, 1.25)])
def test_each_level_gets_its_own_effect_in_bounded_memory(levels, events_each, limit):
    table, y = stores(levels * events_each, levels)
    model = AdaptiveRegressor()
    assert mean_square((model.progressive(table, y) - y)[-20_000:]) < limit
    assert len(pickle.dumps(model)) < 2**21


def test_a_level_is_shrunk_as_a_random_effect_should_be():
    """With effects and noise of equal variance, n events earn n/(n + 1) of their mean."""
    model, gaps = AdaptiveRegressor(), []
    model.learn_many(*stores(60_000, 3000, spread=1.0))
    usual = model.predict_one({"store": "never seen", "price": 0.0})
    for _ in range(4):
        model.learn_one({"store": "new", "price": 0.0}, usual + 2)
        gaps.append(model.predict_one({"store": "new", "price": 0.0}) - usual)
    assert gaps == pytest.approx([2 * n / (n + 1) for n in (1, 2, 3, 4)], abs=0.15)


def test_ids_that_say_nothing_cost_neither_accuracy_nor_memory():
    table, y = stores(60_000, 50_000, spread=0.0)
    model = AdaptiveRegressor()
    assert mean_square((model.progressive(table, y) - y)[-20_000:]) < 1.03
    assert len(pickle.dumps(model)) < 150_000


def test_two_features_of_many_levels_and_numbered_categories():
    rng = np.random.default_rng(0)
    user, item = rng.integers(2000, size=(2, 80_000))
    y = rng.normal(size=2000)[user] + 2 * rng.normal(size=2000)[item] + rng.normal(size=len(user))
    predictions = AdaptiveRegressor(categorical=["user", "item"]).progressive({"user": user, "item": item}, y)
    assert mean_square((predictions - y)[-10_000:]) < 1.15
