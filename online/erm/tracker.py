"""The tracker that every loss class shares: it minimises the empirical risk and keeps the radius."""

from math import ceil, isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from online import theory
from online.erm import tail
from online.erm.problems import Problem
from online.kernels.ledger.histogram import Histogram, contents, count_many
from online.theory.arguments import at_least, positive, probability


class ERMReport(BaseModel, frozen=True):
    """A figure that is not defined yet is None."""

    events: int
    skipped: int = Field(description="Events with a value that is missing or not finite.")
    empirical_risk: float | None = Field(None, description="The estimate's mean loss so far.")
    radius: float | None = Field(None, description="Bounds the estimate's risk less the best in the class.")
    orlicz_norm: float | None = Field(None, description="Of the dominating function; given or estimated.")
    vacuous: bool | None = Field(
        None, description="The radius is no less than the dominating function's mean."
    )
    heavy_tails: bool | None = Field(None, description="The true norm may well be infinite.")
    note: str | None = Field(None, description="Why the radius is missing, or should not be relied on.")


class ERMTracker:
    """Empirical risk minimisation on a stream of independent events, in bounded memory.

    `order` is the p of the Orlicz norm. The norm is estimated from the stream, which makes the radius a
    plug-in figure; give `orlicz_norm`, if it is known, for a certificate.

    >>> from online.erm import Moments
    >>> tracker = ERMTracker(Moments(radius=10))
    >>> tracker.observe_many([[1, 2], [3, 6]])
    >>> tracker.estimate
    array([2., 4.])

    Fozunbal and Kalker, "Decision Making with Side Information and Unbounded Loss Functions", Theorem 3.1.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        confidence: float = 0.95,
        order: float = 1.0,
        orlicz_norm: float | None = None,
    ) -> None:
        self.problem = problem
        self.confidence = float(probability("confidence", confidence))
        self.order = float(positive("order", order))
        self.orlicz_norm = None if orlicz_norm is None else float(positive("orlicz_norm", orlicz_norm))
        self._events = self._skipped = self._width = 0
        self._summary: Any = None
        self._sizes = Histogram.allocate()

    def observe(self, *parts: ArrayLike) -> None:
        """Take in one event. Its parts, each a number or a vector, are joined into a row: `observe(x, y)`."""
        self.observe_many(*(np.reshape(part, (1, -1)) for part in parts))

    def observe_many(self, *parts: ArrayLike) -> None:
        """Take in a batch. Each part has one entry or one row per event. On an error nothing is taken in."""
        rows = self._rows(parts)
        usable = rows[np.isfinite(rows).all(axis=1)]
        if len(usable):
            sizes = np.abs(at_least("the dominating function", self.problem.dominate(usable), 0)).ravel()
            self._summary = self.problem.summarise(self._summary, usable)
            count_many.call(self._sizes.words, sizes)
            self._width = rows.shape[1]
        self._events += len(usable)
        self._skipped += len(rows) - len(usable)

    def _rows(self, parts: tuple[ArrayLike, ...]) -> np.ndarray:
        try:
            rows = np.column_stack([np.asarray(part, dtype=np.float64) for part in parts])
        except (TypeError, ValueError) as error:
            raise type(error)(f"each part must hold numbers, one entry or row per event: {error}") from None
        if rows.ndim != 2 or (len(rows) and self._width and rows.shape[1] != self._width):
            raise ValueError(
                f"events must be rows of {self._width or 'some'} numbers, not shape {rows.shape[1:]}"
            )
        return rows

    @property
    def estimate(self) -> Any:
        """The action of least empirical risk; None before the first event."""
        return self.problem.minimise(self._summary, self._events)[0] if self._events else None

    def report(self) -> ERMReport:
        figures: dict[str, Any] = {"events": self._events, "skipped": self._skipped}
        if self._events:
            figures["empirical_risk"] = self.problem.minimise(self._summary, self._events)[1]
        if self._events < (1 if self.orlicz_norm else tail.LEAST_EVENTS):
            return ERMReport(**figures, note=tail.TOO_FEW)
        sizes, counts = contents(self._sizes)
        estimated, heavy = tail.estimate_tail(sizes, counts, self.order)
        norm = self.orlicz_norm or estimated
        if not norm:
            return ERMReport(**figures, note=tail.NO_LOSS)
        figures |= {"orlicz_norm": norm, "heavy_tails": heavy}
        radius = theory.erm_radius(self._events, 1 - self.confidence, norm, *self._class())
        if not isfinite(radius):
            return ERMReport(**figures, note=tail.SIDE_CONDITIONS)
        vacuous = bool(radius >= sizes @ counts / self._events)
        note = tail.HEAVY if heavy else tail.VACUOUS if vacuous else None
        return ERMReport(**figures, radius=radius, vacuous=vacuous, note=note)

    def events_until(self, eps: float) -> int | None:
        """How many more events bring the radius down to `eps`; None while the norm is unknown."""
        norm, eps = self.report().orlicz_norm, positive("eps", eps)
        if norm is None:
            return None
        needed = theory.sample_complexity(eps, 1 - self.confidence, norm, *self._class())
        return max(ceil(needed) - self._events, 0) if isfinite(needed) else None

    def _class(self) -> tuple[float, float, float]:
        return self.order, *self.problem.complexity(self._summary)
