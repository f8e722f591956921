"""An event's time and model version, and a batch's per-row inputs, as the kernels take them."""

from collections.abc import Sized
from datetime import UTC, date, datetime
from functools import lru_cache
from hashlib import blake2b
from math import nan
from typing import Any, NamedTuple

import numpy as np

from online.features.schema import as_number, is_missing, level_of, plain_text
from online.features.series import as_numbers, code_text
from online.kernels.compiler.records import Vector

_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_LATEST_SECONDS = 2.6e11  # the year 10000; anything later is milliseconds or worse
_NONE = np.empty(0)


def seconds_of(time: Any) -> float:
    """Seconds since 1970. A time without a zone is taken as it reads, whatever the machine's zone."""
    if type(time) is datetime:
        return (time - (_UTC_EPOCH if time.tzinfo else _EPOCH)).total_seconds()
    if isinstance(time, datetime):  # pandas' Timestamp and NaT
        return nan if time != time else seconds_of(datetime.combine(time.date(), time.timetz()))
    if isinstance(time, (date, np.datetime64)):
        return float(_seconds_of_array(np.array([time], "datetime64[us]"))[0])
    try:
        seconds = as_number("time", time)
    except TypeError:
        raise TypeError(f"time must be a datetime or seconds since 1970, not {time!r:.60}") from None
    if abs(seconds) > _LATEST_SECONDS:
        raise ValueError(
            f"time must be a datetime or seconds since 1970, but {time!r} is past the year 10000"
        )
    return seconds


def _seconds_of_array(times: Any) -> Vector:
    return np.where(np.isnat(times), nan, times.astype("datetime64[us]").view(np.int64) / 1e6)


def _times(time: Any, rows: int) -> Vector:
    array = np.asarray(time)
    if not array.ndim:
        return np.full(rows, seconds_of(time))
    if array.dtype.kind == "m":
        raise TypeError("time must hold datetimes or seconds since 1970, not durations")
    if array.dtype.kind == "M":
        array = _seconds_of_array(array)
    elif array.dtype.kind not in "fiu" or (np.abs(array) > _LATEST_SECONDS).any():
        array = np.array([seconds_of(one) for one in array.ravel().tolist()]).reshape(array.shape)
    return as_numbers("time", array, rows)


@lru_cache(maxsize=256, typed=True)
def version_code(version: Any) -> float:
    """A model version as a number that is exact in a float, and 0 only for a missing one."""
    if is_missing(version):
        return 0.0
    return 1.0 + int.from_bytes(blake2b(_spelt(version).encode(errors="replace"), digest_size=6).digest())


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


def labels_of(y: Any, prediction: Any, time: Any, model_version: Any) -> Labels:
    y = as_numbers("y", y)
    return Labels(
        y,
        _NONE if prediction is None else as_numbers("prediction", prediction, len(y)),
        _NONE if time is None else _times(time, len(y)),
        _NONE if model_version is None else _versions(model_version, len(y)),
    )
