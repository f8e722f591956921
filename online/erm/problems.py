"""Loss classes for `ERMTracker`: Fozunbal and Kalker's three applications, and a user's own."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from online.kernels.compiler.records import Matrix, Vector
from online.theory.arguments import at_least, finite, positive


class Problem(Protocol):
    """A loss class whose empirical risk depends on the events only through a summary of fixed size.

    Events come as the rows of a matrix. No method changes the problem, so trackers can share one.
    """

    def dominate(self, rows: Matrix) -> Vector:
        """For each row, a number that no action's loss exceeds, once the loss's infimum is subtracted."""

    def summarise(self, summary: Any, rows: Matrix) -> Any:
        """A new summary that covers the rows too. The first call gets None."""

    def minimise(self, summary: Any, events: int) -> tuple[Any, float]:
        """The action of least mean loss, and that loss."""

    def complexity(self, summary: Any) -> tuple[float, float]:
        """`d` and `growth` of `theory.growth_bound`."""


def _apply(name: str, function: Callable[..., ArrayLike], rows: Matrix, *action: Any) -> Vector:
    values = finite(name, function(rows, *action))
    if values.shape not in ((len(rows),), (len(rows), 1)):
        raise ValueError(
            f"{name} must give one number for each of {len(rows)} rows, not shape {values.shape}"
        )
    return values.ravel()


class Moments:
    """The method of moments (4.1): estimate E φ(x) under the loss ‖φ(x) − g‖², over the ball ‖g‖ ≤ `radius`.

    `statistic` is φ, from a matrix of rows to a matrix of rows; the default is the identity. If the tails
    of φ are like exp(−a‖φ‖^b), any order p < b/2 serves.
    """

    def __init__(self, radius: float, statistic: Callable[[Matrix], ArrayLike] = np.asarray) -> None:
        self.radius, self.statistic = float(positive("radius", radius)), statistic

    def _values(self, rows: Matrix) -> Matrix:
        values = finite("statistic", self.statistic(rows))
        if values.shape[:1] != rows.shape[:1]:
            raise ValueError(f"statistic must give one row for each of {len(rows)}, not shape {values.shape}")
        return values.reshape(len(rows), -1)

    def dominate(self, rows: Matrix) -> Vector:
        return 2 * (self._values(rows) ** 2).sum(axis=1) + 2 * self.radius**2

    def summarise(self, summary: Any, rows: Matrix) -> tuple[int, Vector, float]:
        """The count, the mean and the squared distances from it, merged as by Chan, Golub and LeVeque."""
        values = self._values(rows)
        before, mean, scatter = summary or (0, 0.0, 0.0)
        added, count = values.mean(axis=0), before + len(values)
        scatter += ((values - added) ** 2).sum() + ((added - mean) ** 2).sum() * before * len(values) / count
        return count, mean + (added - mean) * len(values) / count, scatter

    def minimise(self, summary: Any, events: int) -> tuple[Vector, float]:
        _, mean, scatter = summary
        action = mean / max(np.linalg.norm(mean) / self.radius, 1.0)
        return action, scatter / events + ((mean - action) ** 2).sum()

    def complexity(self, summary: Any) -> tuple[float, float]:
        return len(summary[1]) + 1, 2


class LinearSystem:
    """System identification (4.2): least squares for y = g'x + noise, over the ball ‖g‖ ≤ `radius`.

    A row is x followed by y. For Gaussian inputs and noise, any order p ≤ 1 serves.
    """

    def __init__(self, radius: float) -> None:
        self.radius = float(positive("radius", radius))

    def dominate(self, rows: Matrix) -> Vector:
        if rows.shape[1] < 2:
            raise ValueError("a linear system needs inputs and an output: observe(x, y)")
        return 2 * rows[:, -1] ** 2 + 2 * self.radius**2 * (rows[:, :-1] ** 2).sum(axis=1)

    def summarise(self, summary: Any, rows: Matrix) -> Matrix:
        """A triangle with the same Gram matrix as the rows. It keeps digits that the sums would lose."""
        past = np.zeros((rows.shape[1],) * 2) if summary is None else summary
        return np.asarray(np.linalg.qr(np.vstack([past, rows]), "r"))

    def minimise(self, summary: Any, events: int) -> tuple[Vector, float]:
        # So that a small input is not lost beside a large one, the rank is judged in each one's own units,
        # and the largest go first, which keeps the digits of the small singular values.
        inputs = summary[:-1, :-1]
        sizes = np.linalg.norm(inputs, axis=0)
        rank, order = np.linalg.matrix_rank(inputs / np.where(sizes > 0, sizes, 1), 1e-13), np.argsort(-sizes)
        left, scales, right = np.linalg.svd(inputs[:, order])
        excited = (np.arange(len(scales)) < rank) & (scales > 0)
        pulls, squares = (scales * (summary[:-1, -1] @ left))[excited], scales[excited] ** 2
        penalty, action = 0.0, pulls / squares
        # On the ball's edge the solution is a ridge fit. Newton's steps on 1/‖g‖ rise to its penalty.
        while (norm := np.linalg.norm(action)) > self.radius * (1 + 1e-12):
            penalty += (norm / self.radius - 1) * norm**2 / (action**2 / (squares + penalty)).sum()
            action = pulls / (squares + penalty)
        action = (action @ right[excited])[np.argsort(order)]
        return action, ((summary @ np.append(action, -1)) ** 2).sum() / events

    def complexity(self, summary: Any) -> tuple[float, float]:
        return len(summary), 4  # a level set is a union of two half-spaces


class ExponentialRates:
    """Maximum likelihood (4.3) for independent exponential coordinates, with every rate in [`low`, `high`].

    The loss is g'x − Σ ln g. Any order p ≤ 1 serves.
    """

    def __init__(self, low: float, high: float) -> None:
        self.low = float(positive("low", low))
        self.high = float(at_least("high", high, self.low))

    def dominate(self, rows: Matrix) -> Vector:
        m, sizes = rows.shape[1], np.linalg.norm(at_least("an exponential observation", rows, 0), axis=1)
        return m * (abs(np.log(self.low)) + abs(np.log(self.high))) + np.sqrt(m) * self.high * sizes

    def summarise(self, summary: Any, rows: Matrix) -> Vector:
        return rows.sum(axis=0) + (0.0 if summary is None else summary)

    def minimise(self, summary: Any, events: int) -> tuple[Vector, float]:
        rates = 1 / np.clip(summary / events, 1 / self.high, 1 / self.low)
        return rates, rates @ summary / events - np.log(rates).sum()

    def complexity(self, summary: Any) -> tuple[float, float]:
        return len(summary), 2


class FiniteClass:
    """Any loss, minimised over a list of `actions`, such as a grid.

    `loss(rows, action)` and `dominating(rows)` each give one number per row. Every loss must lie between
    `least_loss` and `least_loss` plus the dominating function; a row that breaks this is refused.
    """

    def __init__(
        self,
        loss: Callable[[Matrix, Any], ArrayLike],
        dominating: Callable[[Matrix], ArrayLike],
        actions: Iterable[Any],
        least_loss: float = 0.0,
    ) -> None:
        self.loss, self.dominating, self.actions = loss, dominating, list(actions)
        self.least_loss = float(finite("least_loss", least_loss))
        if not self.actions:
            raise ValueError("actions is empty")

    def dominate(self, rows: Matrix) -> Vector:
        return _apply("dominating", self.dominating, rows)

    def summarise(self, summary: Any, rows: Matrix) -> Vector:
        ceiling = self.dominate(rows)
        totals = np.zeros(len(self.actions)) if summary is None else summary.copy()
        rounding = 1e-9 * (ceiling + abs(self.least_loss))
        for place, action in enumerate(self.actions):
            losses = _apply("loss", self.loss, rows, action)
            outside = np.abs(losses - self.least_loss - ceiling / 2) > ceiling / 2 + rounding
            if outside.any():
                row = outside.argmax()
                raise ValueError(
                    f"action {action} loses {losses[row]:g} on the row {rows[row]}, but least_loss is "
                    f"{self.least_loss:g} and the dominating function allows only {ceiling[row]:g} more"
                )
            totals[place] += losses.sum()
        return totals

    def minimise(self, summary: Any, events: int) -> tuple[Any, float]:
        return self.actions[summary.argmin()], summary.min() / events

    def complexity(self, summary: Any) -> tuple[float, float]:
        return 1, 2 * len(self.actions)  # each action's level sets split 2n events in at most 2n + 1 ways
