"""A stream's usual step, and the times that follow its last event at that step."""

from datetime import datetime, tzinfo

import numpy as np

from online.kernels.clock import DAY, WEEK
from online.kernels.compiler.records import Vector

MONTH = 365.2425 * DAY / 12
LAST_TIME = 1e11


def usual_step(times: Vector) -> float:
    """Seconds between ascending times, passing over repeats and missing events. 0 if all are the same."""
    gaps = times[1:] - times[:-1]
    gaps = np.sort(gaps[gaps > 0])
    if not len(gaps):
        return 0.0
    step = float(gaps[(len(gaps) - 1) // 2])
    months = round(step / MONTH)
    if months and abs(step - months * MONTH) < 3 * DAY and (step % WEEK or gaps[0] != gaps[-1]):
        return months * MONTH
    short, long = gaps[len(gaps) // 4], gaps[3 * len(gaps) // 4]
    if short < 0.75 * step:  # they come at random
        step = float(gaps[gaps <= 8 * step].mean())
    elif short != long:  # they jitter
        step = float(gaps[np.abs(gaps - step) < step / 2].mean())
    return float(round(step)) if abs(step - round(step)) < 0.002 * step else step


def offsets_at(times: Vector, zone: tzinfo) -> Vector:
    """Seconds by which the zone's clock is ahead of UTC. It is asked once for each quarter of an hour."""
    quarters, places = np.unique(times // 900, return_inverse=True)
    offsets = [datetime.fromtimestamp(900 * quarter, zone).utcoffset() for quarter in quarters.tolist()]
    return np.array([offset.total_seconds() if offset else 0.0 for offset in offsets])[places]


def times_after(last: float, step: float, count: int, zone: tzinfo | None, offset: float) -> Vector:
    """Steps of months keep to the day of the month, or to its end. Steps of days keep to a zone's midnight."""
    numbers, local = np.arange(1, count + 1), last + offset
    if months := round(step / MONTH) * (step == round(step / MONTH) * MONTH):
        day = np.datetime64(int(local // DAY), "D")
        month = day.astype("datetime64[M]")
        later = month + months * numbers
        ends = (later + 1).astype("datetime64[D]") - 1
        at_end = (day + 1).astype("datetime64[M]") != month
        days = ends if at_end else np.minimum(later.astype("datetime64[D]") + (day - month), ends)
        times = last + (days - day).astype(np.int64) * DAY
    else:
        times = last + step * numbers
    if zone and local % DAY == 0 and (months or step % DAY == 0):
        times += offset - offsets_at(times, zone)
    return times
