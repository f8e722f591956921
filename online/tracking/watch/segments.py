"""Segments of a watched model's traffic, by name."""

import numpy as np

from online.features.schema import BUILT_IN, Schema
from online.kernels.compiler.lanes import LANES
from online.kernels.watch.inputs import Feature
from online.kernels.watch.segments import BINS, ERROR, EVENTS, HOUR
from online.kernels.watch.watch import Watch
from online.tracking.report.watching import Segment

MOST_SEGMENTS = 5
FEWEST_EVENTS = 30
LARGEST = 0.25  # of the events
NOTABLE = 1.25  # times the mean error
CLEAR = 4.0  # standard errors, with an error's deviation taken to be its mean


def feature_of(schema: Schema, column: int) -> str:
    return "hour" if column == HOUR else "*".join(str(field) for field, _ in schema.columns[column])


def _sums(watch: Watch, column: int) -> np.ndarray:
    """Of each bin, recent and past together."""
    return watch.loss.segments.bins[column].reshape(2, BINS, LANES).sum(axis=0, dtype=float)


def segment_name(watch: Watch, schema: Schema, column: int, first: int, last: int) -> str:
    segments, name = watch.loss.segments, feature_of(schema, column)
    if schema.groups[column]:
        levels = "*".join(
            str("(other)" if level == 0 else level or "null") for _, level in schema.columns[column]
        )
        return f"{name} {'=' if first else 'other than'} {levels}"
    low, width, whole, open_below, open_above = 0.0, 1.0, True, False, False
    if column != HOUR:
        feature, width = Feature(watch.inputs.features[column]), 1 / segments.per_bin[column]
        low, whole = round(segments.low[column] / width) * width, not feature.fractional
        used = np.flatnonzero(_sums(watch, column)[:, EVENTS] > 0.01)
        if not (whole and width == 1 and low <= feature.lowest and feature.highest < low + BINS):
            open_below, open_above = first <= used[0], last >= used[-1]
    start, stop = low + first * width, low + (last + 1) * width
    if open_below:
        return f"{name} below {stop:.12g}"
    if open_above:
        return f"{name} {start:.12g} or more"
    stop -= whole
    return f"{name} = {start:.12g}" if stop == start else f"{name} {start:.12g} to {stop:.12g}"


def worst_segments(watch: Watch, schema: Schema) -> list[Segment]:
    """For each column, the run of bins with most error beyond its share. Only a text feature has several."""
    found = []
    for column, factors in enumerate(schema.columns):
        if column != HOUR and factors[0][1] == BUILT_IN:
            continue
        running = np.vstack([np.zeros(LANES), _sums(watch, column).cumsum(axis=0)])
        total = running[-1]
        if total[EVENTS] < FEWEST_EVENTS or not watch.loss.segments.per_unit:
            continue
        runs = running[None, 1:] - running[:-1, None]  # by first and last bin
        events, errors = runs[..., EVENTS], runs[..., ERROR]
        due = events * total[ERROR] / total[EVENTS]
        small = (events <= LARGEST * total[EVENTS]) | (
            np.eye(BINS, dtype=bool) & (events <= total[EVENTS] / 2)
        )
        clear = (errors - due) * np.sqrt(np.abs(events)) > CLEAR * due
        excess = np.where(
            small & clear & (events >= FEWEST_EVENTS) & (errors > NOTABLE * due), errors - due, 0
        )
        first, last = np.unravel_index(excess.argmax(), excess.shape)
        if excess[first, last] > 0:
            first += np.flatnonzero(events[first:, first:].diagonal() > 0.01)[0]
            segment = Segment(
                name=segment_name(watch, schema, column, int(first), int(last)),
                feature=feature_of(schema, column),
                event_share=events[first, last] / total[EVENTS],
                error_share=errors[first, last] / total[ERROR],
                mae=errors[first, last] / events[first, last] / watch.loss.segments.per_unit,
            )
            found.append(segment)
    found.sort(key=lambda segment: segment.event_share - segment.error_share)
    return list({segment.name: segment for segment in found}.values())[:MOST_SEGMENTS]
