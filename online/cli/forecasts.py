"""--horizon: what each stream is expected to do next."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from online.cli.output import open_output
from online.cli.wording import figure, table
from online.sources.prometheus.settings import Duration
from online.tracking.alerts.wording import moment
from online.tracking.fleet.fleet import Fleet
from online.tracking.report.words import counted

SHOWN = 12
_FIGURES = "prediction", "lower", "upper"


def horizon_of(text: str) -> int | timedelta:
    try:
        horizon = TypeAdapter(Duration).validate_python(text) if re.search("[a-z]", text) else None
        if horizon or (text.isdecimal() and int(text)):
            return timedelta(seconds=horizon) if horizon else int(text)
    except ValidationError:
        pass
    raise ValueError(
        f"--horizon takes a number of steps, or a duration such as 90m, 24h or 7d, not {text!r}."
    )


class Forecasts:
    """`rows` has a table for each stream that can be forecast, and `refusals` the reason for each other."""

    def __init__(self, fleet: Fleet, horizon: int | timedelta) -> None:
        self._fleet, self.rows, self.refusals = fleet, dict[str, pl.DataFrame](), dict[str, str]()
        for key in fleet:
            try:
                forecast = fleet.forecast(key, horizon)
            except ValueError as error:
                self.refusals[key] = str(error).rstrip(".")
                continue
            columns: dict[str, Any] = {"step": np.arange(1, len(forecast.prediction) + 1)}
            columns |= {} if forecast.time is None else {"time": forecast.time}
            for name in _FIGURES:
                columns[name] = np.where(np.isfinite(values := getattr(forecast, name)), values, np.nan)
            self.rows[key] = pl.DataFrame(columns, nan_to_null=True)

    def notes(self) -> Iterator[str]:
        for key, reason in islice(self.refusals.items(), 1):
            others = f" and {counted(len(self.refusals) - 1, 'other')}" if len(self.refusals) > 1 else ""
            yield f"There is no forecast for {key!r}{others}: {reason}."

    def write(self, path: Path, with_keys: bool) -> None:
        rows = pl.concat(self.rows.values(), how="diagonal")
        if with_keys:
            keys = pl.Series("key", list(self.rows))
            rows.insert_column(0, keys[np.repeat(np.arange(len(keys)), list(map(len, self.rows.values())))])
        with closing(open_output(path, "--forecast")) as output:
            output.start(None)
            output.write(rows)

    def as_json(self) -> dict[str, Any]:
        streams = {key: rows.to_dict(as_series=False) for key, rows in self.rows.items()}
        for columns in streams.values():
            del columns["step"]
            if "time" in columns:
                columns["time"] = [f"{time.isoformat()}Z" for time in columns["time"]]
        return streams

    def in_words(self) -> Iterator[str]:
        """Some steps of a lone stream, or the last step of some streams."""
        if not self.rows:
            return
        if len(self._fleet) == 1:
            [(key, rows)] = self.rows.items()
            stride = -(-len(rows) // SHOWN)
            shown = [(key, row) for row in rows.gather_every(stride, (len(rows) - 1) % stride).to_dicts()]
        else:
            shown = [(key, rows.row(-1, named=True)) for key, rows in islice(self.rows.items(), SHOWN)]
        cells = [
            [
                f"  {self._when(key, row)}",
                *(figure(row[name]) for name in _FIGURES),
                key if len(self._fleet) > 1 else "",
            ]
            for key, row in shown
        ]
        yield from table([["Forecast", "value", "90% from", "to", ""], *cells], remarks=True)
        if (total := sum(map(len, self.rows.values()))) > len(shown):
            yield f"--forecast FILE or --json gives all {total:,}."

    def _when(self, key: str, row: dict[str, Any]) -> str:
        if last := self._fleet.report(key).last_time:
            return moment(row["time"].replace(tzinfo=UTC).astimezone(last.tzinfo))
        return f"step {row['step']:,}"
