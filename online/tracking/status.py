"""A stream's status. Each rule takes one stream's figures, or arrays of a whole fleet's."""

from typing import Any, Literal, get_args

import numpy as np

Status = Literal["no_data", "warming_up", "ok", "alerting"]
STATUSES: tuple[Status, ...] = get_args(Status)
NO_DATA, WARMING_UP, OK, ALERTING = range(len(STATUSES))

INVALID_RUN = 100  # skipped events in a row that mean the stream has no usable data
STALE_SECONDS = 3600.0
STALE_GAPS = 5
# For a stream that arrives steadily. They leave time for a scrape and a rule within 15 minutes or five steps.
STEADY_SECONDS, STEADY_GAPS, STEADY_WAITS = 720.0, 4, 2


def usual_gap(time_span: Any, clock_span: Any, events: Any) -> Any:
    """Seconds between events, by their own times or by the clock, whichever is longer."""
    return np.fmax(time_span, clock_span) / np.maximum(events - 1, 1)


def is_stale(idle: Any, stale_after: Any, gap: Any, longest_wait: Any = np.nan) -> Any:
    """`stale_after` is None where the user gave none. `longest_wait`, between two arrivals, is NaN if unknown."""
    stated, steady = np.asarray(stale_after, float), np.fmax(STEADY_SECONDS, STEADY_GAPS * gap)
    default = np.fmin(
        np.fmax(STALE_SECONDS, STALE_GAPS * gap), np.maximum(steady, STEADY_WAITS * longest_wait)
    )
    return idle > np.where(np.isnan(stated), default, stated)


def status_code(stale: Any, skipped_run: Any, firing: Any, events: Any, warmup: Any) -> Any:
    """An index into `STATUSES`. `warmup` is 0 until it has ended."""
    learning = np.where(events == 0, NO_DATA, np.where((warmup > 0) & (warmup < events), OK, WARMING_UP))
    return np.where(stale | (skipped_run >= INVALID_RUN), NO_DATA, np.where(firing > 0, ALERTING, learning))
