"""Finds the best candidates at one α, without scoring every subset when there are many."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import combinations, product
from math import sqrt
from typing import NamedTuple

import numpy as np

from online.kernels.linear.selection import Survey
from online.selection.criteria import RANKED_BY, criteria
from online.selection.losses import Losses
from online.selection.results import Candidate, Ranking

MOST_SUBSETS = 4096  # scored one by one; with more, the search is local
POLISHED_COLUMNS = 32  # with more, exact fits of all the winner's neighbours take too long
RUNNERS_UP = 3


class Model(NamedTuple):
    features: frozenset[int]
    lags: int


class Scoreboard:
    """The criteria of the models tried so far."""

    def __init__(
        self,
        survey: Survey,
        groups: list[list[int]],
        loss: Callable[[list[int]], tuple[float, int]],
        events: int,
    ):
        """`loss` covers `events` events. If they are a sample, the figures are scaled up to the whole stream."""
        count = survey.model.columns.count
        self._groups, self._loss, self._events = groups, loss, events
        self._alpha, self._spread, self._scale = (
            survey.model.alpha,
            sqrt(survey.squares / count),
            count / events,
        )
        self.known: dict[Model, dict[str, float]] = {}

    def add(self, models: Iterable[Model]) -> None:
        new = [model for model in dict.fromkeys(models) if model not in self.known]
        if new:
            losses, ranks = np.array([self._loss(self._columns(model)) for model in new]).T
            figures = criteria(self._alpha, self._events, self._spread, losses, ranks)
            figures = {name: values * self._scale for name, values in figures.items()}
            figures |= {"hindsight_loss": losses * self._scale, "parameters": ranks}
            for model, row in zip(new, np.column_stack(list(figures.values())).tolist(), strict=True):
                self.known[model] = dict(zip(figures, row, strict=True))

    def _columns(self, model: Model) -> list[int]:
        return [
            *range(1 + model.lags),
            *sorted(j for feature in model.features for j in self._groups[feature]),
        ]

    def order(self, criterion: str) -> Callable[[Model], tuple[object, ...]]:
        """A sort key. Models that differ only by rounding go by their size, then by the order of the features."""

        def key(model: Model) -> tuple[object, ...]:
            value = float(f"{self.known[model][criterion]:.11e}")
            return value, len(model.features) + model.lags, sorted(model.features)

        return key

    def leaders(self, criterion: str, count: int) -> list[Model]:
        return sorted(self.known, key=self.order(criterion))[:count]

    def descend(self, model: Model, criterion: str, moves: Callable[[Model], Iterable[Model]]) -> Model:
        """Take the best move for as long as it improves the criterion."""
        while True:
            options = [model, *moves(model)]
            self.add(options)
            if (best := min(options, key=self.order(criterion))) == model:
                return model
            model = best


class Space(NamedTuple):
    """The candidates: each feature set with each number of lags. Without `sets`, all subsets."""

    features: int
    lags: int
    sets: list[frozenset[int]] | None

    @property
    def is_small(self) -> bool:
        return self.sets is not None or 2**self.features * (self.lags + 1) <= MOST_SUBSETS

    def everything(self) -> Iterator[Model]:
        subsets = (
            frozenset(some)
            for size in range(self.features + 1)
            for some in combinations(range(self.features), size)
        )
        return (Model(*pair) for pair in product(self.sets or subsets, range(self.lags + 1)))

    def steps(self, model: Model) -> Iterator[Model]:
        """One feature more or fewer, or another number of lags."""
        yield from (model._replace(lags=lags) for lags in range(self.lags + 1))
        if self.sets is None:
            yield from (model._replace(features=model.features ^ {one}) for one in range(self.features))

    def swaps(self, model: Model) -> Iterator[Model]:
        pairs = product(model.features, set(range(self.features)) - model.features)
        return (model._replace(features=model.features ^ set(pair)) for pair in pairs)


def _search_locally(scores: Scoreboard, space: Space, criterion: str) -> None:
    """From no features and from all, toggle each in turn until none helps; then try exchanges."""
    for features in (frozenset[int](), frozenset(range(space.features))):
        model, previous = Model(features, space.lags), None
        while model != previous:
            previous = model
            for one in range(space.features):
                options = [model, model._replace(features=model.features ^ {one})]
                scores.add(options)
                model = min(options, key=scores.order(criterion))
            model = scores.descend(model, criterion, space.steps)
    if len(model.features) * (space.features - len(model.features)) <= MOST_SUBSETS // 8:
        scores.descend(
            scores.leaders(criterion, 1)[0], criterion, lambda m: [*space.steps(m), *space.swaps(m)]
        )


def rank(survey: Survey, groups: dict[Hashable, list[int]], space: Space, top: int) -> Ranking:
    """`groups` gives each feature's columns; a text feature has several, which enter and leave together."""
    alpha, losses, names = survey.model.alpha, Losses(survey), list(groups)
    screened, final = (
        Scoreboard(survey, list(groups.values()), loss, losses.events)
        for loss in (losses.screen, losses.measure)
    )
    if space.is_small:
        screened.add(space.everything())
    for criterion in RANKED_BY:
        if not space.is_small:
            _search_locally(screened, space, criterion)
        final.add(screened.leaders(criterion, max(RUNNERS_UP, top if criterion == RANKED_BY[0] else 0)))
    if alpha < 2 and losses.refitted and survey.model.columns.width <= POLISHED_COLUMNS:
        final.descend(final.leaders(RANKED_BY[0], 1)[0], RANKED_BY[0], space.steps)

    def best(criterion: str, count: int) -> list[Candidate]:
        return [
            Candidate.model_validate(
                {
                    "alpha": alpha,
                    "features": [names[one] for one in sorted(model.features)],
                    "lags": model.lags,
                }
                | final.known[model]
            )
            for model in final.leaders(criterion, count)
        ]

    return Ranking(
        alpha=alpha,
        candidates=best("loss_complexity", top),
        by_aic=best("aic", 1)[0],
        by_bic=best("bic", 1)[0],
        exhaustive=space.is_small,
        exact=losses.exact,
    )
