"""A saved answer of Prometheus's /api/v1/query_range: one stream for each series."""

import re

import numpy as np
import polars as pl
from pydantic_core import from_json

from online.sources.base import Batch, SourceError
from online.sources.files.feed import Feed
from online.sources.files.tally import Tally
from online.sources.prometheus.series import key_of, series_of, stream_labels

MAX_BYTES = 1 << 30
_START = re.compile(
    rb'\s*\{\s*"(status"\s*:\s*"(success|error)"\s*,.{0,200}"(resultType|errorType)|data"\s*:\s*\{\s*"result(Type)?)"',
    re.DOTALL,
)


def is_range_answer(start: bytes) -> bool:
    return bool(_START.match(start))


def read_range_answer(feed: Feed, start: bytes, learnt: dict[str, int], tally: Tally) -> Batch:
    """`learnt` holds each series' latest millisecond, so that answers may overlap. It is brought up to date."""
    text = bytearray(start)
    while not feed.ended:
        text += feed.read()
        if len(text) > MAX_BYTES:
            raise SourceError(f"{feed.name} is longer than the limit for an answer of Prometheus, 1 GiB.")
    try:
        answer = from_json(text)
        if answer.get("status") == "error":
            raise ValueError(f"it holds the error {answer.get('error')!r:.200}")
        if (kind := answer["data"]["resultType"]) != "matrix":
            raise ValueError(f"it holds a {kind!r:.20}, which has no history. Ask /api/v1/query_range")
        found = {key_of(series, "", "value"): series for series in series_of(answer["data"]["result"])}
        if not found:
            raise ValueError("the query matched no series")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SourceError(f"{feed.name} cannot be read as an answer of Prometheus: {error}.") from None
    if warning := answer.get("warnings") or answer.get("isPartial"):
        tally.say(f"The server warned that its answer may be partial: {warning!s:.200}")
    rows = pl.concat(
        pl.DataFrame({"key": key, "time": series.times, "y": series.values}).filter(
            series.times > learnt.get(key, -np.inf)
        )
        for key, series in found.items()
    ).sort("time", maintain_order=True)
    learnt.update(rows.group_by("key").agg(pl.max("time")).iter_rows())
    return Batch(
        target=rows["y"].to_numpy(),
        keys=rows["key"],
        time=rows["time"].to_numpy().astype("datetime64[ms]").astype("datetime64[us]"),
        labels={key: stream_labels(series) for key, series in found.items()},
    )
