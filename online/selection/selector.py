"""Model selection on a live stream, and on a table."""

from collections.abc import Hashable, Iterable, Sized
from math import nan
from numbers import Integral
from typing import Any

import numpy as np

from online.features.packing import Workspace
from online.features.schema import INTERCEPT, Encoding, built_in, schema_of
from online.features.series import Indices, as_numbers
from online.features.tables import Table
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.linear.selection import Survey, survey_rows
from online.predictors.model_state import ModelState
from online.predictors.upkeep import make_room
from online.selection.losses import exact_events
from online.selection.results import Selection
from online.selection.search import Space, rank
from online.theory.arguments import exponent

DEFAULT_LAGS = 8  # for a stream with no features
MAX_LAGS = 256
EVENTS_PER_PARAMETER = 3  # with fewer, the largest candidate wins by fitting the noise
LEAST_EVENTS = 40


class Selector:
    """Ranks feature sets and lag orders by loss complexity, and values of α by code length.

    It keeps one fit per α, so an event costs the same however many candidates there are, and memory is bounded.
    Features follow the same input policy as in a `Monitor`. Threads may share a selector.

    Parameters
    ----------
    alphas
        The powers of the loss to compare, each from 1 to 2.
    lags
        Every order from 0 to this is a candidate. By default it is 8 with no features, and otherwise 0.
    candidates
        The feature sets to rank, each a list of names. By default, all subsets.
    categorical
        The features whose numbers are really categories.

    Rissanen, "Complexity of Simple Nonlogarithmic Loss Functions", criterion (52).
    """

    def __init__(
        self,
        alphas: float | Iterable[float] = (1.0, 1.5, 2.0),
        lags: int | None = None,
        candidates: Iterable[Iterable[Hashable]] | None = None,
        categorical: Iterable[Hashable] = (),
    ) -> None:
        self.alphas = sorted(set(exponent([*alphas] if isinstance(alphas, Iterable) else [alphas]).tolist()))
        if lags is not None and not (isinstance(lags, Integral) and 0 <= lags <= MAX_LAGS):
            raise ValueError(f"lags must be a whole number from 0 to {MAX_LAGS}, not {lags!r}")
        self.lags = lags
        self.candidates = None if candidates is None else [_names("a candidate", one) for one in candidates]
        if not self.alphas or self.candidates == []:
            raise ValueError("alphas and candidates must not be empty")
        categorical = [categorical] if isinstance(categorical, str) else _names("categorical", categorical)
        self._encoding = Encoding(frozenset(categorical))
        self._workspace = Workspace()
        self._cores: list[ModelState] = []  # one per α, made at the first event

    def observe(self, x: Any, y: Any) -> None:
        """Take in one event: a dict of features, or None, and the target."""
        with self._workspace.lock:
            cores = self._cores or self._start(len(x) if isinstance(x, Sized) else 0)
            for state in cores:
                places = state.load(x, y, nan, nan, True)
                event = self._workspace.event
                _feed(state, places[None], event.values[None, : len(places)], np.array([event.y]))
            self._cores = cores

    def observe_many(self, X: Any, y: Any) -> None:
        """Take in an array or a data frame, with the same result as a loop over `observe`."""
        y = as_numbers("y", y)
        table = Table(X, len(y))
        if not table.rows:
            return
        encoded = table.encode(self._encoding)
        with self._workspace.lock:
            cores = self._cores or self._start(len(table.fields))
            schema = encoded.extend(cores[0].schema)
            places = encoded.places([schema])
            for state in cores:
                state.adopt(schema)
                _feed(state, places, encoded.values, y)
            self._cores = cores

    def _start(self, features: int) -> list[ModelState]:
        lags = self.lags if self.lags is not None else 0 if features else DEFAULT_LAGS
        schema = schema_of(self._encoding, (INTERCEPT, *(built_in(f"lag {lag + 1}") for lag in range(lags))))
        cores = []
        for alpha in self.alphas:
            sizes = {
                "width": 1 + lags,
                "rows": 0,
                "lags": lags,
                "kept": exact_events(1 + lags + features) if alpha < 2 else 0,
            }
            survey = Survey.allocate(**sizes)
            survey.lags, survey.room, survey.model.alpha = lags, sizes["kept"], alpha
            columns = survey.model.columns
            columns.width, columns.intercept, columns.when_absent[0] = 1 + lags, 1, 1
            cores.append(ModelState(Survey, schema, sizes, survey.words, self._workspace))
            make_room(cores[-1])
        return cores

    def rank(self, top: int = 10) -> Selection:
        """The `top` candidates at each α, on the events so far. The stream can go on meanwhile."""
        if not (isinstance(top, Integral) and top >= 1):
            raise ValueError(f"top must be a whole number of at least 1, not {top!r}")
        with self._workspace.lock:
            if not self._cores:
                raise ValueError("there are no events to rank models on")
            surveys, columns = (
                [Survey(state.words.copy()) for state in self._cores],
                self._cores[0].schema.columns,
            )
        survey = surveys[-1]
        events, needed = (
            survey.model.columns.count,
            max(LEAST_EVENTS, EVENTS_PER_PARAMETER * survey.model.long.rank),
        )
        if events < needed:
            raise ValueError(
                f"ranking models on {len(columns)} columns takes {needed} events; there are {events}"
            )
        if not survey.squares:
            raise ValueError("the target is constant, so no model does better than another")
        groups: dict[Hashable, list[int]] = {}
        for place in range(1 + survey.lags, len(columns)):
            groups.setdefault(columns[place][0][0], []).append(place)
        space = Space(len(groups), survey.lags, self._sets(list(groups)))
        rankings = [rank(each, groups, space, top) for each in surveys]
        best = min((ranking.candidates[0] for ranking in rankings), key=lambda winner: winner.code_length)
        return Selection(events=events, skipped=survey.model.skipped, best=best, rankings=rankings)

    def _sets(self, features: list[Hashable]) -> list[frozenset[int]] | None:
        for what, names in (
            ("categorical", self._encoding.categorical),
            *(("a candidate", names) for names in self.candidates or ()),
        ):
            if unknown := [name for name in names if name not in features]:
                raise ValueError(f"{what} names {unknown[0]!r}, which is not among the features {features}")
        if self.candidates is None:
            return None
        return [frozenset(map(features.index, names)) for names in self.candidates]


def select(X: Any, y: Any, *, top: int = 10, **settings: Any) -> Selection:
    """Rank models on a table. `X` is an array, a data frame or None; the settings are those of `Selector`.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 5))
    >>> best = select(X, X[:, 1] - X[:, 3] + rng.laplace(size=2000)).best
    >>> best.features, best.alpha
    (['x1', 'x3'], 1.0)
    """
    selector = Selector(**settings)
    selector.observe_many(X, y)
    return selector.rank(top)


def _names(what: str, names: Iterable[Hashable]) -> list[Hashable]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"{what} must be a list of feature names, not {names!r}")
    return list(names)


def _feed(state: ModelState, places: Indices, values: Matrix, y: Vector) -> None:
    done = 0
    while done < len(y):
        done = survey_rows.call(state.words, state.workspace.words, places, values, y, done)
        make_room(state)
