"""A river regressor that a monitor trains and watches."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from math import isnan, nan
from typing import Any

import numpy as np

from online.features.schema import as_number
from online.features.series import as_list
from online.features.tables import Table, array_columns, columns_of
from online.kernels.event import Event
from online.kernels.linear.columns import LARGEST
from online.predictors.model_state import ModelState

TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)


def split_batch(X: Any, rows: int) -> tuple[Table, Iterator[dict[Any, Any]]]:
    """The monitor's table, without dates and times; and the model's rows, as given, since 1 is not 1.0 to it."""
    if X is None or isinstance(X, (np.ndarray, Sequence)):
        table = Table(X, rows)
        columns = array_columns(np.asanyarray(X, object)) if table.fields else {}
    else:
        columns = columns_of(X, rows)
        table = Table({name: series for name, series in columns.items() if not _holds_times(series)}, rows)
    values = {name: as_list(series) for name, series in columns.items()}
    return table, ({name: column[row] for name, column in values.items()} for row in range(rows))


def _holds_times(series: Any) -> bool:
    array = np.asarray(series)
    return array.dtype.kind in "mM" or (
        array.dtype == object and any(isinstance(one, TIMES) for one in array)
    )


class Wrapped:
    """Gives the model the same protection from missing values as our own: one NaN would ruin it for good."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._features: dict[Any, Any] = {}

    def refuse_prediction(self) -> None:
        raise ValueError("this monitor asks its river model for predictions; it takes no other")

    def predict(self, state: ModelState, x: Any, supplied: Any) -> tuple[Any, float]:
        """The features that the monitor can use, and the prediction. Dates and times go to the model alone."""
        if supplied is not None:
            self.refuse_prediction()
        usable = {k: v for k, v in x.items() if not isinstance(v, TIMES)} if isinstance(x, Mapping) else x
        state.load(usable, nan, nan, nan, False)  # refuses a bad event before the model meets it
        self._features = dict(x or {})
        for field, value in (usable or {}).items():
            if not isinstance(value, str) and not abs(as_number(field, value)) <= LARGEST:
                self._fill_in(state, field)
        return usable, as_number("the model's prediction", self.model.predict_one(self._features))

    def learn(self, event: Event) -> None:
        """Teach the model the event just observed, unless its target was the reason for a skip."""
        if not isnan(event.loss) or (not abs(event.given) <= LARGEST and abs(event.y) <= LARGEST):
            self.model.learn_one(self._features, event.y)

    def _fill_in(self, state: ModelState, field: Any) -> None:
        columns, place = state.model.columns, state.schema.place(((field, None),))
        seen = columns.count - columns.missing[place] if field in state.schema.numeric else 0
        if seen:
            self._features[field] = float(columns.origin[place] + columns.total[place] / seen)
        else:
            del self._features[field]
