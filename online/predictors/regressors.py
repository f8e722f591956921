"""The predictors, as river regressors."""

from collections.abc import Hashable
from functools import cache
from math import inf, nan
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError
from river import base

from online.features.options import Bounds, Interactions, Names
from online.features.packing import Workspace
from online.features.schema import INTERCEPT, Encoding, as_number, schema_of
from online.features.series import as_numbers
from online.features.tables import Table
from online.kernels.compiler.intake import UNREAD
from online.kernels.compiler.records import Vector
from online.kernels.predict import predictor as kernels
from online.kernels.predict.predictor import Predictor
from online.predictors import seeding  # noqa: F401  (it registers an upgrade)
from online.predictors.model_state import ModelState
from online.predictors.upkeep import make_room

_NO_TARGETS = np.empty(0)
_PLAIN = Encoding()
_ADAPTIVE_MEMORY = 128.0


def new_state(
    kind: int, alpha: float, memory: float = 0.0, intercept: bool = True, encoding: Encoding = _PLAIN
) -> ModelState:
    """The state of a predictor that has seen nothing."""
    if not 1 <= as_number("alpha", alpha) <= 2:
        raise ValueError(f"alpha must be between 1 and 2, not {alpha!r}")
    sizes = {"width": int(intercept), "rows": 0}
    model = Predictor.allocate(**sizes)
    memory = _ADAPTIVE_MEMORY if kind == kernels.ADAPTIVE else memory
    model.kind, model.alpha, model.recent.memory = kind, alpha, memory
    model.runs_long = kind not in (kernels.MEAN, kernels.RECENT_FIT)
    model.runs_recent = memory > 0
    model.columns.intercept = int(intercept)
    model.columns.when_absent[:] = 1
    state = ModelState(
        Predictor, schema_of(encoding, (INTERCEPT,) * intercept), sizes, model.words, Workspace()
    )
    make_room(state)
    return state


def set_bounds(model: Predictor, bounds: tuple[float | None, float | None]) -> None:
    lowest, highest = -inf if bounds[0] is None else bounds[0], inf if bounds[1] is None else bounds[1]
    if lowest != model.lowest:
        model.lowest = model.floor = lowest
    model.highest = highest


@cache
def _checker(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _checked(name: str, kind: Any, value: Any) -> Any:
    try:
        return _checker(kind).validate_python(value)
    except ValidationError as error:
        raise ValueError(f"{name} = {value!r:.60} is not valid: {error.errors()[0]['msg']}") from None


class Regressor(base.Regressor):
    """What the predictors share. Every method runs the same compiled step, and threads may share a model."""

    _state: ModelState

    # These two spell out the lock, as `with` would add a fifth to their time.

    def learn_one(self, x: Any, y: Any) -> None:
        state = self._state
        workspace = state.workspace
        workspace.lock.acquire()
        try:
            if state.monitored:
                state.monitored(state)
            places, fields = state.plan
            outcome = kernels.learn_one.call(state.words, workspace.words, places, fields, x, y)
            if outcome == UNREAD:
                places = state.load(x, y, nan, nan, True)
                outcome = kernels.learn_one.call(state.words, workspace.words, places, None, None, None)
            if outcome:
                make_room(state)
        finally:
            workspace.lock.release()

    def predict_one(self, x: Any) -> float:
        state = self._state
        workspace = state.workspace
        workspace.lock.acquire()
        try:
            places, fields = state.plan
            prediction = kernels.predict_one.call(state.words, workspace.words, places, fields, x)
            if prediction != prediction:
                places = state.load(x, nan, nan, nan, False)
                prediction = kernels.predict_one.call(state.words, workspace.words, places, None, None)
        finally:
            workspace.lock.release()
        return prediction

    def progressive(self, X: Any, y: Any) -> Vector:
        """Predict each row, then learn it. Returns the predictions."""
        y = as_numbers("y", y)
        return self._run(Table(X, len(y)), y)

    def learn_many(self, X: Any, y: Any) -> None:
        self.progressive(X, y)

    def predict_many(self, X: Any) -> Any:
        """Predictions as an array for an array, and as a series of the same library for a data frame."""
        table = Table(X)
        self._check_naming(table)
        predictions = self._run(table, _NO_TARGETS)
        if isinstance(X, np.ndarray):
            return predictions
        from narwhals.dependencies import is_into_dataframe
        from river.utils import dataframe

        if not is_into_dataframe(X):
            return predictions
        return dataframe.to_native_series(predictions, name=None, like=dataframe.into_frame(X))

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """As in river. What was learnt holds for one set of parameters, so it cannot go with others."""
        twin = super().clone(new_params, include_attributes)
        if include_attributes and twin._get_params() != self._get_params():
            raise ValueError(
                "a clone with other parameters cannot keep what was learnt; drop include_attributes"
            )
        return twin

    @property
    def skipped(self) -> int:
        """Events not learnt, because the target was missing, not finite or a lone outlier."""
        return self._state.model.skipped

    def _check_naming(self, table: Table) -> None:
        """An array after a data frame, or the reverse, would get the same prediction for every row."""
        learnt, given = self._state.schema.features, table.fields
        if learnt and given and learnt.isdisjoint(given) and ("x0" in learnt or "x0" in given):
            raise ValueError(
                f"X has the columns {list(given)!r:.100}, but the model has learnt "
                f"{sorted(learnt, key=str)!r:.100}; an array's columns are named x0, x1, …"
            )

    def _run(self, table: Table, y: Vector) -> Vector:
        state, predictions, done = self._state, np.empty(table.rows), 0
        if not table.rows:
            return predictions
        with state.workspace.lock:
            encoded = table.encode(state.schema.encoding)
            if len(y):
                state.adopt(encoded.extend(state.schema))
                if state.monitored:
                    state.monitored(state)
            encoded.check_kinds(state.schema)
            places = encoded.places([state.schema])
            while done < table.rows:
                done = kernels.run_rows.call(
                    state.words, state.workspace.words, places, encoded.values, y, predictions, done
                )
                make_room(state)
        return predictions


class RunningMean(Regressor):
    """Predicts the mean of the targets so far, whatever the features.

    This is the example in Rissanen, "Complexity of Simple Nonlogarithmic Loss Functions": under squared loss
    its expected regret is σ² ln n + O(1), which meets the lower bound.

    >>> RunningMean().progressive(None, [2.0, 4.0, 9.0]).tolist()
    [0.0, 2.0, 3.0]
    """

    def __init__(self) -> None:
        self._state = new_state(kernels.MEAN, 2.0)

    def learn_one(self, x: Any, y: Any) -> None:
        super().learn_one(x if self._state.monitored else {}, y)

    def predict_one(self, x: Any) -> float:
        return super().predict_one({})

    def _run(self, table: Table, y: Vector) -> Vector:
        return super()._run(table if self._state.monitored else Table(None, table.rows), y)


class AlphaRegressor(Regressor):
    """The linear model of least total |y − ŷ|^α, kept up to date in O(k²) per event.

    It needs no scaler and no learning rate. At α = 2 it is exact least squares; towards α = 1 it gives
    outliers less say. If the stream drifts, set a memory or use `AdaptiveRegressor`.

    Parameters
    ----------
    alpha
        The power of the loss, from 1 to 2.
    memory
        Each event discounts the earlier ones by 1 − 1/memory. None forgets nothing.
    fit_intercept
        Whether the model has a constant term.

    >>> model = AlphaRegressor()
    >>> for size in range(5):
    ...     model.learn_one({"size": size}, 3 + 2 * size)
    >>> round(model.predict_one({"size": 10}), 9)
    23.0
    """

    def __init__(self, alpha: float = 2.0, memory: float | None = None, fit_intercept: bool = True) -> None:
        if memory is not None and not 2 <= as_number("memory", memory) <= 1e15:
            raise ValueError(f"memory must be None, or from 2 to 1e15 events, not {memory!r}")
        self.alpha, self.memory, self.fit_intercept = alpha, memory, fit_intercept
        kind = kernels.RECENT_FIT if memory else kernels.LONG_FIT
        self._state = new_state(kind, alpha, memory or 0.0, bool(fit_intercept))

    @property
    def weights(self) -> dict[Hashable, float]:
        """Each feature's coefficient. A feature that earlier ones reproduce gets 0."""
        return self._coefficients()[1]

    @property
    def intercept(self) -> float:
        return self._coefficients()[0]

    def _coefficients(self) -> tuple[float, dict[Hashable, float]]:
        state = self._state
        with state.workspace.lock:
            return state.coefficients(state.model.recent if self.memory else state.model.long)


class AdaptiveRegressor(Regressor):
    """Learns linear and nonlinear effects, interactions and categories of any size, and follows drift.

    It mixes fits of long and short memory with predictors built on the last target, and a nonlinear member
    learns what they miss. On a stationary linear stream that member sleeps, and the model settles on
    `AlphaRegressor`. It has no single set of coefficients.

    Parameters
    ----------
    alpha
        The power of the loss, from 1 to 2.
    categorical
        Features whose numbers are really categories. Text always is.
    interactions
        Features to multiply or cross from the first event on, such as "hour*workday".
    bounds
        The least and the greatest prediction; either may be None. With no least, a target that has never
        been negative gets no negative prediction.

    >>> predictions = AdaptiveRegressor().progressive(None, [1.0] * 100 + [5.0] * 10)
    >>> round(float(predictions[-1]))
    5
    """

    def __init__(
        self, alpha: float = 2.0, categorical: Any = None, interactions: Any = None, bounds: Any = None
    ) -> None:
        self.alpha = alpha
        names, crossed = (
            _checked("categorical", Names, categorical),
            _checked("interactions", Interactions, interactions),
        )
        ends = _checked("bounds", Bounds, bounds)
        # river cannot clone an empty tuple.
        self.categorical, self.interactions = names or None, crossed or None
        self.bounds = None if ends == (None, None) else ends
        self._state = new_state(kernels.ADAPTIVE, alpha, encoding=Encoding(frozenset(names), crossed))
        set_bounds(self._state.model, ends)
