"""Spark hands rows to a stateful step one Python tuple at a time, which costs more than learning them.

So a stream's rows cross the shuffle in parcels: one bucket's rows from one task, in Arrow's format.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

SCHEMA = "bucket int, parcel binary"
GATHERED_BYTES = 32 << 20


def packed(chunks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    gathered, size = [], 0
    for chunk in chunks:
        gathered.append(chunk)
        size += chunk.nbytes
        if size >= GATHERED_BYTES:
            yield _parcels(gathered)
            gathered, size = [], 0
    if gathered:
        yield _parcels(gathered)


def _parcels(chunks: list[pa.RecordBatch]) -> pa.RecordBatch:
    rows = pa.Table.from_batches(chunks).sort_by("bucket")
    buckets, starts, sizes = np.unique(rows["bucket"].to_numpy(), return_index=True, return_counts=True)
    parcels = [_to_bytes(rows.slice(start, size)) for start, size in zip(starts, sizes, strict=True)]
    return pa.record_batch({"bucket": buckets, "parcel": pa.array(parcels, pa.binary())})


def _to_bytes(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


def unpacked(chunks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """A bucket's rows, which come in any order and in several chunks, in the order of learning."""
    tables = [pa.ipc.open_stream(parcel).read_all() for chunk in chunks for parcel in chunk["parcel"]]
    rows = pa.concat_tables(tables).sort_by([("order", "ascending"), ("tie", "ascending")])
    return rows.to_pandas(use_threads=False)
