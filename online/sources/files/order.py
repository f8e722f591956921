"""Events are learnt in the order of their times. A finished file is sorted; a live input is only checked."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np
import polars as pl

from online.sources.base import Batch, SourceError, naming_file
from online.sources.files.tally import MATERIAL_SHARE, Tally

_HELD_BYTES = 128 << 20  # more wait on disk
_DAY = 86_400e6


class Order:
    """Finds the rows that are older than one before them in their stream."""

    def __init__(self, tally: Tally, latest: int | None = None) -> None:
        self._tally, self._late_rows, self._rows = tally, 0, 0
        self._latest: dict[str, int] = {} if latest is None else {"": latest}  # each stream's last time

    @property
    def latest(self) -> int | None:
        """The last time of an input without keys, for a later run."""
        return self._latest.get("")

    def late_lines(self, batch: Batch) -> np.ndarray:
        if batch.time is None or batch.lines is None:
            return np.empty(0, int)
        rows = pl.DataFrame(
            {"key": "" if batch.keys is None else batch.keys, "time": batch.time, "line": batch.lines}
        )
        rows = rows.cast({"time": pl.Int64}).drop_nulls("time")
        ends = rows.group_by("key").agg(first=pl.first("time"), last=pl.last("time"), line=pl.first("line"))
        late = [line for key, first, _, line in ends.iter_rows() if first < self._latest.get(key, first)]
        self._latest.update(zip(ends["key"], ends["last"], strict=True))
        if not rows["time"].is_sorted():
            late += rows.filter(pl.col("time").diff().over("key") < 0)["line"].to_list()
        return np.sort(late)

    def check(self, batch: Batch) -> None:
        lines = self.late_lines(batch)
        self._late_rows, self._rows = self._late_rows + len(lines), self._rows + len(batch)
        self._tally.count("Rows out of time order, older than one that was already learnt", lines)

    def blind_spot(self) -> str | None:
        if self._late_rows <= max(10 * MATERIAL_SHARE * self._rows, 1):
            return None
        return (
            f"{self._late_rows:,} of the {self._rows:,} rows came out of time order, which can hide a change. "
            "A pipe or a followed file cannot be sorted: sort it first, or pass a finished file."
        )


def in_time_order(batches: Iterator[Batch], tally: Tally) -> Iterator[Batch]:
    """Holds timed batches back until the last has been read. Rows to be sorted become one batch."""
    order, held, is_sorted, provisional, fault = Order(tally), 0, True, [], None
    with SpooledTemporaryFile(_HELD_BYTES) as spool:
        try:
            for batch in batches:
                if not held and batch.time is None:
                    yield batch
                elif batch.provisional:
                    provisional.append(batch)
                else:
                    is_sorted = is_sorted and not len(order.late_lines(batch))
                    with naming_file(gettempdir()):
                        pickle.dump(batch, spool)
                    held += 1
        except SourceError as error:  # what came before it is sound
            fault = error
        spool.seek(0)
        waiting = (pickle.load(spool) for _ in range(held))
        yield from waiting if is_sorted else [_sorted(Batch.joined(list(waiting)), tally)]
    yield from provisional
    if fault:
        raise fault


def _sorted(batch: Batch, tally: Tally) -> Batch:
    assert batch.time is not None
    assert batch.lines is not None
    times = pl.Series(batch.time).cast(pl.Int64)
    low, high = times.quantile(0.001, "higher") or 0, times.quantile(0.999, "lower") or 0
    margin = max((high - low) * max(0.1, 100 / len(times)), _DAY)
    strays = ~times.is_between(low - margin, high + margin).fill_null(True)
    mended = replace(batch, time=np.where(strays, np.datetime64("NaT", "us"), batch.time))
    if not len(Order(tally).late_lines(mended)):  # only wrong times broke the order, so their rows stay put
        tally.count(
            "Rows whose time is far from all others, and was not used",
            batch.lines[strays],
            batch.time[strays][0],
        )
        return mended
    rows = np.arange(len(batch))
    if (steps := times.diff()).lt(0).sum() > 9 * steps.gt(0).sum():  # newest first, also among equal times
        rows = rows[::-1]
    tally.say("The rows were not in time order, so they were sorted.")
    # A row without a time stays behind the one before it.
    return batch.rows(rows[np.argsort(times[rows].forward_fill().fill_null(strategy="min"), kind="stable")])
