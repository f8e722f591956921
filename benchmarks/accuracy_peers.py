"""The nonlinear peers' progressive predictions."""

import lightgbm
import numpy as np
from river import forest, preprocessing, tree

FIRST_SCORED = 200
LAGS = (1, 2, 3, 24)
TREES = {
    "ARFRegressor": lambda: forest.ARFRegressor(seed=0),
    # Its leaves are linear models, which diverge on unscaled features.
    "HoeffdingAdaptiveTreeRegressor": lambda: (
        preprocessing.StandardScaler() | tree.HoeffdingAdaptiveTreeRegressor(seed=0)
    ),
}


def with_history(X, y):
    """The features with their last steps and the target's lags; and the last target, to predict the step from."""
    lags = [np.concatenate([np.full(lag, np.nan), y[:-lag]]) for lag in LAGS]
    return np.column_stack([X, np.diff(X, axis=0, prepend=X[:1]), *lags]), np.nan_to_num(lags[0], nan=y[0])


def fit_lightgbm(X, y):
    """100 trees, on its defaults."""
    return lightgbm.train({"objective": "l2", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 100)


def refitted_lightgbm(X, y):
    """Refitted on all rows so far whenever they have grown by a quarter: at least 100 rows, at most 1,500."""
    predictions, known = np.zeros(len(y)), FIRST_SCORED
    while known < len(y):
        stop = known + min(max(known // 4, 100), 1500)
        predictions[known:stop] = fit_lightgbm(X[:known], y[:known]).predict(X[known:stop], num_threads=1)
        known = stop
    return predictions
