"""A river regressor that a monitor trains and watches."""

from math import isnan, nan
from typing import Any

from online.kernels.columns import LARGEST
from online.kernels.event import Event
from online.predictors.core import Core
from online.predictors.schema import as_number


class Wrapped:
    """Gives the model the same protection from missing values as our own: one NaN would ruin it for good."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._features: dict[Any, Any] = {}

    def refuse_prediction(self) -> None:
        raise ValueError("this monitor asks its river model for predictions; it takes no other")

    def predict(self, core: Core, x: Any, supplied: Any) -> float:
        if supplied is not None:
            self.refuse_prediction()
        core.load(x, nan, nan, nan, False)  # refuses a bad event before the model meets it
        self._features = dict(x or {})
        for field, value in (x or {}).items():
            if not isinstance(value, str) and not abs(as_number(field, value)) <= LARGEST:
                self._fill_in(core, field)
        return as_number("the model's prediction", self.model.predict_one(self._features))

    def learn(self, event: Event) -> None:
        """Teach the model the event just observed, unless its target was the reason for a skip."""
        if not isnan(event.loss) or (not abs(event.given) <= LARGEST and abs(event.y) <= LARGEST):
            self.model.learn_one(self._features, event.y)

    def _fill_in(self, core: Core, field: Any) -> None:
        columns, place = core.model.columns, core.schema.place(((field, None),))
        seen = columns.count - columns.missing[place] if field in core.schema.numeric else 0
        if seen:
            self._features[field] = float(columns.origin[place] + columns.total[place] / seen)
        else:
            del self._features[field]
