"""A state record together with the names of its columns. A predictor and its monitor share one."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from online.features.packing import NO_PLAN, Pattern, Workspace, pattern_of, plan_of
from online.features.schema import MAX_COLUMNS, Schema, arrival_order, as_number
from online.features.series import Indices
from online.kernels.compiler.records import Record, Vector, Words, aligned_copy, layout, leaves
from online.kernels.event import CONTEXT, NEIGHBOURS
from online.kernels.linear.columns import SHARED
from online.kernels.linear.fit import Fit
from online.kernels.linear.sample import FIRST_ROWS, SAMPLE_ROWS, Sample
from online.kernels.predict.predictor import ADAPTIVE, Predictor
from online.state.archive import StateError
from online.state.replay import limits_apply

OPTIONAL_FITS = ("squares_width", "ledger_width")  # 0, or the width
_DESCRIBED = layout(Predictor).places["columns.described"].first


def fields_digest(record: Any) -> str:
    """Changes with the record's fields. Kernels check no bounds, so they must never meet other fields."""
    fields = [(name, at, field.kind is int, shape) for name, at, field, shape in leaves(record)]
    return hashlib.sha256(repr(fields).encode()).hexdigest()[:16]


def _unpickle(
    record: type[Record],
    digest: str,
    schema: Schema,
    sizes: dict[str, int],
    words: bytes,
    workspace: Workspace,
) -> "ModelState":
    if digest != fields_digest(record):
        raise StateError("this was pickled by a release of online with other state fields")
    return ModelState(record, schema, sizes, aligned_copy(np.frombuffer(words)), workspace)


class ModelState:
    __slots__ = ("monitored", "pattern", "plan", "record", "schema", "sizes", "words", "workspace")

    def __init__(
        self, record: type[Record], schema: Schema, sizes: dict[str, int], words: Words, workspace: Workspace
    ) -> None:
        """`record` is `Predictor`, or a record that starts with one. `sizes` is replaced, never changed."""
        self.record, self.schema, self.sizes, self.words, self.workspace = (
            record,
            schema,
            sizes,
            words,
            workspace,
        )
        self.plan = NO_PLAN
        self.pattern: Pattern | None = None
        self.monitored: Callable[[ModelState], None] | None = (
            None  # to call before the model learns on its own
        )
        workspace.fit(sizes["width"])
        if words.view(np.int64)[_DESCRIBED] != len(schema.columns):  # a new record, or one of format 1
            self.resize(**self.sizes_for(schema))
            self.describe_columns()

    def __reduce__(self) -> tuple[Any, ...]:
        """The words go as bytes: an array would come back unaligned, or mapped read-only by joblib or Ray."""
        with self.workspace.lock:
            parts = self.record, fields_digest(self.record), self.schema, self.sizes, self.words.tobytes()
        return _unpickle, (*parts, self.workspace), (None, {"monitored": self.monitored})

    @property
    def model(self) -> Predictor:
        return Predictor(self.words)

    def copy(self, workspace: Workspace) -> "ModelState":
        twin = ModelState(self.record, self.schema, self.sizes, aligned_copy(self.words), workspace)
        twin.monitored = self.monitored
        return twin

    def resize(self, **sizes: int) -> None:
        sizes = self.sizes | sizes
        if sizes == self.sizes:
            return
        resized = self.record.allocate(**sizes)
        resized.copy_from(self.record(self.words))
        self.words, self.sizes = resized.words, sizes

    def try_resize(self, **sizes: int) -> bool:
        """For room that the model can do without. A full fleet refuses it."""
        may_resize = self.workspace.may_resize
        if may_resize and not may_resize(self.sizes, self.sizes | sizes):
            return False
        self.resize(**sizes)
        return True

    def make_room(self, sample: Callable[[], Sample], size: str) -> None:
        if sample().seen >= self.sizes[size] < SAMPLE_ROWS:
            self.resize(**{size: max(2 * self.sizes[size], FIRST_ROWS)})

    def sizes_for(self, schema: Schema) -> dict[str, int]:
        """The sizes that `adopt` would lead to."""
        sizes, fields = self.sizes | {"width": len(schema.columns)}, max(schema.inputs[0], default=0)
        sizes |= {name: sizes["width"] for name in OPTIONAL_FITS if sizes.get(name)}
        if fields and self.words.view(np.int64)[0] >= ADAPTIVE:
            sizes |= {"inputs": CONTEXT + fields, "recalled": sizes.get("recalled") or NEIGHBOURS}
        return sizes

    def adopt(self, schema: Schema) -> None:
        """Move to a schema that extends the present one."""
        if len(schema.columns) == self.sizes["width"]:
            self.schema = schema
            return
        sizes = self.sizes_for(schema)
        if self.workspace.require_room:
            self.workspace.require_room(self.sizes, sizes)
        self.workspace.fit(sizes["width"])
        self.resize(**sizes)
        self.schema = schema
        self.describe_columns()

    def describe_columns(self) -> None:
        """Tell the kernels what they need to know of the schema."""
        model, schema = self.model, self.schema
        columns, inputs = model.columns, model.nonlinear.inputs
        columns.width = columns.described = len(schema.columns)
        columns.group[:], columns.coded[:] = schema.groups, schema.coded
        model.levels.in_use = model.kind >= ADAPTIVE and SHARED in schema.coded
        if inputs.room:
            inputs.of_column[:] = np.add(schema.inputs[0], CONTEXT - 1)
            inputs.ordinal[:] = schema.inputs[1]

    def load(self, x: Any, y: Any, given: Any, time: float, learning: bool) -> Indices:
        """Put an event in the workspace, and return its features' places. A bad event changes nothing."""
        if (
            self.pattern
            and (known := self.pattern.load(self.workspace, self.schema, x, y, given, time)) is not None
        ):
            return known
        y, given = as_number("y", y), as_number("prediction", given)
        if x is None:
            x = {}
        elif not isinstance(x, Mapping):
            raise TypeError(f"x must be a dict of features, not {type(x).__name__}")
        if len(x) > MAX_COLUMNS and limits_apply():
            raise ValueError(f"x has {len(x)} features; the limit is {MAX_COLUMNS} columns")
        columns, values, numeric = self.schema.terms(x)
        places = [self.schema.place(column) for column in columns]
        if learning and (-1 in places or not numeric <= self.schema.numeric):
            self.adopt(self.schema.admit(sorted(columns, key=arrival_order), numeric))
            places = [self.schema.place(column) for column in columns]
        if len(numeric) == len(columns) and numeric <= self.schema.numeric:
            self.plan = plan_of(self.schema, tuple(x))
        elif len(columns) == len(x) and -1 not in places and numeric <= self.schema.numeric:
            coded = tuple(field for (field, level), *_ in columns if level is not None)
            if coded and len(coded) + len(numeric) == len(x):
                self.pattern = pattern_of(tuple(field for field in x if field in numeric), coded)
        self.workspace.fit(len(values))
        self.workspace.pack(y, given, time, *values)
        return np.array(places, np.int64)

    def coefficients(self, fit: Fit) -> tuple[float, dict[Hashable, float]]:
        """A fit's intercept and weights, in the user's units."""
        model = self.model
        columns = model.columns
        solution: Vector = fit.gain.copy()
        for i, upper in reversed(list(enumerate(fit.factor))):
            solution[i] -= upper[i + 1 :] @ solution[i + 1 :]
        first = columns.intercept
        intercept = float(model.origin + solution[0] - solution @ columns.origin) if first else 0.0
        return intercept, dict(zip(self.schema.names[first:], solution[first:].tolist(), strict=True))
