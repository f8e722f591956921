"""--output: each row's prediction and loss."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from online.cli.loop import Notice, Sink
from online.sources.base import Batch, naming_file
from online.tracking.alerts.model import KINDS
from online.tracking.tracker import Scores

_FIRING = pl.Series(
    [" ".join(k for bit, k in enumerate(KINDS) if bits >> bit & 1) or None for bits in range(2 ** len(KINDS))]
)
_SERVED = "prediction", "loss", "lower", "upper"
_EXPECTED = "expected", "band_lower", "band_upper"
_CORRECTED = "corrected", "corrected_lower", "corrected_upper"
_FORMULA = r"^\s*[=+\-@＝＋－＠]"


class Output(Sink):
    def take(self, batch: Batch, scores: Scores, notices: Sequence[Notice]) -> None:
        self.write(rows_of(batch, scores))

    def write(self, rows: pl.DataFrame) -> None:
        raise NotImplementedError


def open_output(path: Path, option: str = "--output") -> Output:
    """Checks the path, but leaves the file alone until there are rows."""
    suffix = path.suffix.lower()
    if suffix in (".gz", ".zip", ".xlsx"):
        raise ValueError(f"{option} writes .csv, .tsv, .jsonl or .parquet, not {suffix}.")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"There is no folder {str(path.parent)!r} for {option}.")
    return ParquetOutput(path) if suffix == ".parquet" else TextOutput(path)


def rows_of(batch: Batch, scores: Scores) -> pl.DataFrame:
    about = {"line": batch.lines, "key": batch.keys, "time": batch.time}
    figures = {"target": batch.target} | {name: getattr(scores, name) for name in _SERVED}
    later = _EXPECTED if batch.prediction is None else _CORRECTED
    firing = _FIRING.gather(pl.Series(scores.firing).cast(pl.UInt32, strict=False))
    rows = pl.DataFrame(
        {name: values for name, values in about.items() if values is not None}
        | figures
        | {"firing": firing}
        | {name: getattr(scores, name) for name in later}
    )
    return rows.with_columns(pl.when(pl.col(name).is_finite()).then(name) for name in (*figures, *later))


class TextOutput(Output):
    """A resumed run adds to the file that the saved run wrote, from the point at which that one was saved."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._is_stdout = str(path) == "-"
        self._name = "standard output" if self._is_stdout else path
        self._size, self._header = 0, ""

    def start(self, saved: Any) -> None:
        if saved and saved["path"] == str(self._path.resolve()) and self._path.is_file():
            self._size = min(saved["size"], self._path.stat().st_size)
            with self._path.open(errors="replace") as file:
                self._header = file.readline(self._size)

    def _open(self) -> BinaryIO:
        if self._is_stdout:
            return sys.stdout.buffer
        if not self._size:
            return self._path.open("wb", buffering=0)
        os.truncate(self._path, self._size)
        return self._path.open("ab", buffering=0)

    def write(self, rows: pl.DataFrame) -> None:
        with naming_file(self._name):
            self._write(rows)

    def _write(self, rows: pl.DataFrame) -> None:
        is_new = self._file is None and not self._size
        self._file = self._file or self._open()  # not before, so that a refused run leaves the file alone
        suffix = self._path.suffix.lower()
        if suffix in (".jsonl", ".ndjson", ".json"):
            text = rows.write_ndjson()
        else:
            separator = "\t" if suffix == ".tsv" else ","
            if self._header:  # an earlier release wrote fewer columns
                rows = rows[:, : self._header.count(separator) + 1]
            if "key" in rows:
                key = pl.col("key").cast(pl.String)
                is_formula = key.str.contains(_FORMULA) & ~key.str.contains(r"^-?[\d.]+$")
                rows = rows.with_columns(key=pl.when(is_formula).then("'" + key).otherwise(key))
            text = rows.write_csv(
                include_header=is_new,
                separator=separator,
                datetime_format="%Y-%m-%d %H:%M:%S%.f",
                # Where a spreadsheet splits at semicolons, a bare one could start a cell.
                quote_style="non_numeric" if "key" in rows else "necessary",
            )
        unwritten = memoryview(text.encode())
        self._size += len(unwritten)
        while unwritten:  # a signal can cut short a write to unbuffered standard output
            unwritten = unwritten[self._file.write(unwritten) :]
        self._file.flush()

    def checkpoint(self) -> Any:
        if self._is_stdout or not self._path.is_file():
            return None
        if self._file:
            with naming_file(self._name):
                os.fsync(self._file.fileno())
        return {"path": str(self._path.resolve()), "size": self._size}

    def close(self) -> None:
        if self._file and not self._is_stdout:
            self._file.close()


class ParquetOutput(Output):
    """Batches wait on disk, and become one file at the end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parts: list[Path] = []

    def start(self, saved: Any) -> None:
        if saved == str(self._path.resolve()) and self._path.exists():
            raise ValueError(f"{self._path} holds an earlier run's rows, and Parquet cannot be added to.")
        self._folder = TemporaryDirectory(dir=self._path.parent, prefix=f".{self._path.name}.")

    def write(self, rows: pl.DataFrame) -> None:
        part = Path(self._folder.name, f"{len(self._parts)}.parquet")
        with self._writing():
            rows.write_parquet(part, compression="lz4")
        self._parts.append(part)

    def checkpoint(self) -> Any:
        return str(self._path.resolve())

    def close(self) -> None:
        with self._folder, self._writing():
            if self._parts:
                pl.scan_parquet(self._parts, glob=False, hive_partitioning=False).sink_parquet(self._path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with naming_file(self._path):
            try:
                yield
            except pl.exceptions.ComputeError as error:  # how polars reports a failed write
                raise OSError(str(error)) from None
