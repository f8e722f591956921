"""Requests that have a body but change nothing, and so need no place in the log."""

import asyncio
from codecs import BOM_UTF8
from typing import Any

import numpy as np

from online.events.schema import read
from online.service.bodies import Forecast, Prediction, missing
from online.tracking.fleet.fleet import Fleet

KINDS = ("correct", "forecast")


async def answer(kind: str, key: str, body: bytes, fleet: Fleet) -> Any:
    fields = read(kind, body.removeprefix(BOM_UTF8) or b"{}")
    if kind == "correct":
        return _correct(fleet, key, **fields)
    return await asyncio.to_thread(_forecast, fleet, key, **fields)  # thousands of times would hold up events


def _correct(
    fleet: Fleet, key: str, prediction: float, x: Any = None, time: Any = None, level: float = 0.9
) -> Prediction:
    corrected, lower, upper = fleet.correction(key, x, prediction, time, level)
    return {"prediction": corrected, "interval": (lower, upper)}


def _forecast(
    fleet: Fleet, key: str, steps: int | None = None, times: Any = None, level: float = 0.9
) -> Forecast:
    if (steps is None) == (times is None):
        raise ValueError('give either "steps", a number, or "times", a list')
    try:
        forecast = fleet.forecast(key, steps or times, level)
    except KeyError:
        raise missing(key) from None
    prediction, lower, upper = (column.tolist() for column in forecast)
    dates = None if forecast.time is None else _as_text(forecast.time)
    return {"time": dates, "prediction": prediction, "lower": lower, "upper": upper}


def _as_text(times: Any) -> list[str]:
    return [text.replace(".000000", "") for text in np.datetime_as_string(times, "us", "UTC").tolist()]
