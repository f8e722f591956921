"""The coefficients of a watched model's best linear correction."""

import numpy as np

from online.kernels.linear.fit import Fit
from online.kernels.stream import Stream
from online.predictors.model_state import ModelState

REDUNDANT = (
    0.05  # of the prediction's variance: if the features leave less unexplained, it gets no coefficient
)


def without_redundant_prediction(state: ModelState, fit: Fit) -> tuple[Fit, np.ndarray] | None:
    """The fit to the features alone, and each coefficient's variance over the noise's; None if it is not needed.

    A nearly linear model's prediction repeats its features. Beside them, every coefficient is large and arbitrary.
    """
    column, width = Stream(state.words).history.first_column, state.model.columns.width
    roots = np.sqrt(np.divide(1, fit.precision, out=np.zeros(width), where=fit.precision > 0))
    rows = (roots[:, None] * (np.triu(fit.factor, 1) + np.eye(width)))[1:]  # less the means
    sizes = np.linalg.norm(rows, axis=0)
    kept = np.flatnonzero((sizes > 0) & (np.arange(width) != column))
    if not (sizes[column] > 0 and len(kept)):
        return None
    features, prediction = rows[:, kept] / sizes[kept], rows[:, column] / sizes[column]
    inverse = np.linalg.pinv(features, 1e-8)
    if np.sum((prediction - features @ (inverse @ prediction)) ** 2) > REDUNDANT:
        return None
    reduced, variances = Fit.allocate(width=width), np.zeros(width)
    reduced.gain[kept] = inverse @ (roots * fit.gain)[1:] / sizes[kept]
    reduced.gain[0] = fit.gain[0] - fit.factor[0, 1:] @ reduced.gain[1:]
    variances[kept] = np.sum(inverse**2, axis=1) / sizes[kept] ** 2
    return reduced, variances
