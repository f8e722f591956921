"""The coefficients of a watched model's best linear correction."""

from typing import Any

import numpy as np

from online.kernels.compiler.records import Matrix, Vector
from online.kernels.linear.fit import Fit
from online.kernels.stream import Stream
from online.predictors.model_state import ModelState
from online.tracking.report.dispersion import curvature_unit
from online.tracking.report.floor import ledger_fit

REDUNDANT = (
    0.05  # of the prediction's variance: if the features leave less unexplained, it gets no coefficient
)


def _spreads(rows: Matrix, origin: Vector, weight: float) -> tuple[Matrix, Vector]:
    """The pseudo-inverse of centred columns; and the standard errors of the intercept and of their coefficients."""
    sizes = np.linalg.norm(rows, axis=0)
    inverse = np.linalg.pinv(rows / sizes, 1e-8) / sizes[:, None]
    return inverse, np.sqrt(np.r_[1 / weight + np.sum((origin @ inverse) ** 2), np.sum(inverse**2, axis=1)])


def correction_fields(state: ModelState, fit: Fit, fields: dict[str, Any]) -> dict[str, Any]:
    """The Report's coefficients and their intervals, without the prediction if it only repeats the features.

    A nearly linear model's does. Beside it every coefficient is large and arbitrary, whatever has moved.
    """
    stream = Stream(state.words)
    column, columns = stream.history.first_column, state.model.columns
    width, names = columns.width, [str(name) for name in state.schema.names]
    roots = np.sqrt(np.divide(1, fit.precision, out=np.zeros(width), where=fit.precision > 0))
    rows = (roots[:, None] * (np.triu(fit.factor, 1) + np.eye(width)))[1:]  # the columns, less their means
    # A column that the prediction alone made redundant has no direction of its own, and is needed now.
    kept = np.flatnonzero(rows.any(axis=0) & (np.arange(width) != column))
    if not (rows[:, column].any() and len(kept)):
        return {}
    means = fit.factor[0, kept] + columns.origin[kept]
    inverse, errors = _spreads(rows[:, kept], means, roots[0] ** 2)
    left = rows[:, column] - rows[:, kept] @ (inverse @ rows[:, column])
    if left @ left > REDUNDANT * rows[:, column] @ rows[:, column]:
        return {}
    weights = np.zeros(width)
    weights[kept] = inverse @ (roots * fit.gain)[1:]
    weights[0] = state.model.origin + fit.gain[0] - means @ weights[kept]
    found = {
        "intercept": weights.item(0),
        "coefficients": dict(zip(names[1:], weights[1:].tolist(), strict=True)),
    }
    if radius := fields.get("risk_radius"):
        running = ledger_fit(stream)  # below α = 2, `fit` may be one to a sample, on a scale of its own
        errors *= np.sqrt(running.precision[0] / fit.precision[0])
        reach = errors * np.sqrt(2 * running.count * radius / curvature_unit(running, stream.ledger.alpha))
        centres = weights[np.r_[0, kept]]
        intercept, *others = zip((centres - reach).tolist(), (centres + reach).tolist(), strict=True)
        found["intercept_interval"] = intercept
        found["coefficient_intervals"] = {names[j]: ends for j, ends in zip(kept, others, strict=True)}
    return found
