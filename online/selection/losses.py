"""The least loss of a subset of the columns, from the fit to all of them."""

import numpy as np
from scipy.linalg import lstsq

from online.kernels.fit import INPUT_ROUNDING
from online.kernels.records import Matrix, Vector
from online.kernels.sample import SAMPLE_ROWS, Solver, solve
from online.kernels.selection import Survey

EXACT_EVENTS = 50_000
EXACT_WORK = (
    20_000_000  # events times columns squared; beyond it an exact fit of each finalist takes too long
)
NEAR = 0.02  # the quadratic is trusted while a subset loses at most this share more than all columns do


def exact_events(width: int) -> int:
    """Up to this many events, the finalists at α < 2 are fitted to all of them."""
    return min(max(EXACT_WORK // width**2, SAMPLE_ROWS), EXACT_EVENTS)


def exact_loss(rows: Matrix, targets: Vector, alpha: float, origin: Vector | float = 0.0) -> float:
    """The least α-loss of a linear model. `origin` is what was taken off each column, and sets its rounding."""
    count, width = rows.shape
    solver = Solver.allocate(width=width, rows=count)
    solver.columns.width, solver.columns.origin[:] = width, origin
    sample = solver.sample
    sample.room = sample.seen = count
    sample.rows[:], sample.targets[:] = rows, targets
    return solve.call(solver.words, alpha)


class Losses:
    """At α = 2 the fit's triangular factor gives every subset's loss exactly.

    Below 2 the factor is a quadratic model of the loss. It is accurate for the subsets that fit nearly as well
    as all columns, which are the ones that can win, so it serves to screen. Finalists are then refitted.
    """

    def __init__(self, survey: Survey) -> None:
        model = survey.model
        fit, columns = model.long, model.columns
        self._alpha, self._events, self._origin = model.alpha, columns.count, columns.origin
        active = fit.precision > 0
        roots = fit.precision[active] ** -0.5
        triangle = (np.triu(fit.factor, 1) + np.eye(columns.width))[active] * roots[:, None]
        norms = np.linalg.norm(triangle, axis=0)
        norms[norms == 0] = np.inf
        self._triangle, self._image = triangle / norms, fit.gain[active] * roots
        # A column that others reproduce differs from them by rounding, which must not count as a direction.
        self._rounding = np.where(
            active, 1e-14, 1e-11 + 10 * INPUT_ROUNDING * abs(self._origin) * roots[0] / norms
        )
        self._curvature = fit.unit ** (model.alpha - 2) / 2 if fit.started else 1.0
        self._least = fit.loss
        self.exact = model.alpha == 2
        if model.alpha < 2:
            self.exact = columns.count <= min(survey.room, exact_events(columns.width))
            source = survey if self.exact else model.sample
            self._rows, self._targets = source.rows[: columns.count], source.targets[: columns.count]
            self._sampled_least = self._refit(list(range(columns.width)))
            self._least = self._sampled_least if self.exact else fit.loss

    def screen(self, chosen: list[int]) -> tuple[float, int]:
        """The loss by the quadratic model, and the rank of the chosen columns."""
        part = self._triangle[:, chosen]
        solution, _, rank, _ = lstsq(
            part, self._image, self._rounding[chosen].max(), check_finite=False, lapack_driver="gelsy"
        )
        return self._least + self._curvature * np.sum((self._image - part @ solution) ** 2), int(rank)

    def measure(self, chosen: list[int]) -> tuple[float, int]:
        """The same, as accurately as the state allows."""
        loss, rank = self.screen(chosen)
        if self._alpha == 2 or (not self.exact and loss <= (1 + NEAR) * self._least):
            return loss, rank
        if self.exact:
            return self._refit(chosen), rank
        scaled_up = (self._refit(chosen) - self._sampled_least) * self._events / len(self._rows)
        return self._least + max(scaled_up, NEAR * self._least), rank

    def _refit(self, chosen: list[int]) -> float:
        return exact_loss(self._rows[:, chosen], self._targets, self._alpha, self._origin[chosen])
