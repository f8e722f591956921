"""The least loss of a subset of the columns, from the fit to all of them."""

import numpy as np
from scipy.linalg import lstsq

from online.kernels.compiler.records import Matrix, Vector
from online.kernels.linear.fit import INPUT_ROUNDING, Fit
from online.kernels.linear.sample import SAMPLE_ROWS, Solver, solve
from online.kernels.linear.selection import Survey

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
    After a shift the quadratic cannot be trusted. The losses are then the sample's, and `events` is its size.
    """

    def __init__(self, survey: Survey) -> None:
        model = survey.model
        fit, columns = model.long, model.columns
        self._alpha, self._origin = model.alpha, columns.origin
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
        self._least, self.events, self.exact = fit.loss, columns.count, True
        self.refitted = False  # whether the losses are those of exact fits to the sample
        if model.alpha < 2:
            self._use_sample(survey)

    def _use_sample(self, survey: Survey) -> None:
        kept, width = min(self.events, survey.room), survey.model.columns.width
        size = min(kept, exact_events(width))
        sample = np.sort(np.random.default_rng(0).choice(kept, size, replace=False))
        self._rows, self._targets = survey.rows[sample], survey.targets[sample]
        self._sampled_least = self._refit(list(range(width)))
        self.exact = size == self.events
        if self.exact or self._has_shifted(survey.model.long):
            self.refitted, self._least, self._curvature = (
                True,
                self._sampled_least,
                self._curvature * size / self.events,
            )
            self.events = size

    def _has_shifted(self, fit: Fit) -> bool:
        """Does the sample contradict the recursion's coefficients, or its loss?"""
        coefficients = np.linalg.solve(fit.factor + np.eye(len(fit.gain)), fit.gain)
        losses = np.abs(self._targets - self._rows @ coefficients) ** self._alpha
        # On a stationary stream they lose about k/(2λ) more on the sample than its own fit does.
        usual = (fit.rank + 3) * self._alpha * losses.mean() / 2
        error = 4 * losses.std() / np.sqrt(len(losses))
        return bool(
            losses.sum() - self._sampled_least > 3 * usual
            or abs(fit.loss / fit.count - losses.mean()) > error
        )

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
        if self._alpha == 2 or (not self.refitted and loss <= (1 + NEAR) * self._least):
            return loss, rank
        if self.refitted:
            return self._refit(chosen), rank
        scaled_up = (self._refit(chosen) - self._sampled_least) * self.events / len(self._rows)
        return self._least + max(scaled_up, NEAR * self._least), rank

    def _refit(self, chosen: list[int]) -> float:
        return exact_loss(self._rows[:, chosen], self._targets, self._alpha, self._origin[chosen])
