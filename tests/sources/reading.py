"""Reading a file without the engine."""

import json
from threading import Event
from types import SimpleNamespace

import polars as pl

from online.sources.files.options import Roles, Spelling
from online.sources.files.source import FileSource


def read(path, target="y", position=None, **options):
    """The events as one frame, with the position that a run would save, and the source's own account."""
    roles, spelling = (
        {name: options.pop(name) for name in kind.__dataclass_fields__ if name in options}
        for kind in (Roles, Spelling)
    )
    source = FileSource(path, Roles(target, **roles), Spelling(**spelling), **options)
    frames, kept = [], []
    for batch in source.batches(position, Event()):
        if not batch.provisional:
            position = json.loads(json.dumps(batch.position))
            kept += batch.target.tolist()
        if len(batch):
            extra = {"y": batch.target, "when": batch.time, "key": batch.keys, "line": batch.lines}
            columns = {} if batch.features is None else batch.features.to_dict()
            frames.append(pl.DataFrame(columns | {k: v for k, v in extra.items() if v is not None}))
    frame = pl.concat(frames, how="diagonal").fill_nan(None) if frames else pl.DataFrame({"y": []})
    facts = source.describe()
    return SimpleNamespace(
        frame=frame,
        y=frame["y"].to_list(),
        kept=kept,
        position=position,
        facts=facts,
        notes=" ".join(facts["notes"]),
    )
