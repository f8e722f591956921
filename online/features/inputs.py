"""An event's time and model version, and a batch's per-row inputs, as the kernels take them."""

from collections.abc import Sized
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from online.features.schema import is_missing, level_of, plain_text
from online.features.series import as_numbers, code_text
from online.features.times import Times, offset_of, seconds_of, times_of
from online.kernels.compiler.records import Vector

__all__ = ["Labels", "labels_of", "offset_of", "seconds_of", "version_code", "version_name"]

MAX_VERSION_NAMES = 100_000
_NONE = np.empty(0)
_names: dict[float, str] = {}


@lru_cache(maxsize=256, typed=True)
def version_code(version: Any) -> float:
    """A model version as a number that is exact in a float, and 0 only for a missing one."""
    if is_missing(version):
        return 0.0
    name = _spelt(version)
    code = 1.0 + int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=6).digest())
    _names[code] = _names.pop(code, name)
    if len(_names) > MAX_VERSION_NAMES:
        _names.pop(next(iter(_names)), None)
    return code


def version_name(code: float) -> str | None:
    """The text of a version that this process has lately been given."""
    return _names.get(code)


def _spelt(version: Any) -> str:
    """3 and 3.0 are one version, since pandas turns a column with a gap into floats."""
    return level_of(float(version)) if isinstance(version, (float, np.floating)) else plain_text(version)


def _versions(version: Any, rows: int) -> Vector:
    if isinstance(version, str) or not isinstance(version, Sized):
        return np.full(rows, version_code(version))
    codes, levels = code_text(version, "model_version", _spelt)
    return as_numbers("model_version", np.array([version_code(level) for level in levels])[codes], rows)


class Labels(NamedTuple):
    """One value per row. All but `y` are empty if not given."""

    y: Vector
    given: Vector
    times: Vector
    versions: Vector
    offsets: Vector  # of the times from UTC
    clock: Vector  # one value for all rows: the time by the clock, which the batch's owner sets


def labels_of(y: Any, prediction: Any, time: Any, model_version: Any) -> Labels:
    y = as_numbers("y", y)
    times = Times(_NONE) if time is None else times_of(time, len(y))
    return Labels(
        y,
        _NONE if prediction is None else as_numbers("prediction", prediction, len(y)),
        times.seconds,
        _NONE if model_version is None else _versions(model_version, len(y)),
        times.offsets,
        np.full(1, np.nan),
    )
