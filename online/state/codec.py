"""Saved words to a record of today, by the names of its fields. Files and the database both load this way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from online.kernels.compiler.lanes import LANES
from online.kernels.compiler.placement import Layout, lay_out
from online.kernels.compiler.records import (
    Record,
    Words,
    aligned_copy,
    fields_of,
    find,
    layout,
    leaves,
    parts,
    ranges,
)
from online.state.upgrades import UPGRADES, Old, Upgrade

Sizes = dict[str, int]


def describe(record: Any) -> dict[str, Any]:
    """All that a later release needs to read this record's words."""
    versions = {
        path: max(each.version for each in UPGRADES[part]) for path, part in parts(record) if UPGRADES[part]
    }
    return {"fields": fields_of(record), "versions": versions, "lanes": LANES}


class NewerState(ValueError):
    pass


class Decoder:
    """Reads the records that were saved with one description. Damage raises `ValueError`."""

    def __init__(self, record: Any, saved: Mapping[str, Any]) -> None:
        self.record, self._saved, today = record, saved, describe(record)
        self.is_current = saved == today
        paths = dict(parts(record))
        for path, version in saved["versions"].items():
            if path in paths and version > today["versions"].get(path, 0):
                raise NewerState(f"its {path.rstrip('.') or 'records'} are of a later release")
        self._upgrades: list[tuple[str, Upgrade]] = [
            (path, each)
            for path, part in parts(record)
            for each in sorted(UPGRADES[part], key=lambda each: each.version)
            if each.version > saved["versions"].get(path, 0)
        ]
        self._size_names = sorted({s for *_, shape in leaves(record) for s in shape if isinstance(s, str)})
        self._old_layout, self._plan = cache(self._lay_out_old), cache(self._make_plan)
        self._checker = partial(_checker, record)

    def decode(
        self, words: Words, sizes: Sizes, settings: Any = None, extras: Any = None
    ) -> tuple[Words, Sizes]:
        """The record and its sizes. If the description is today's, they are those given, once checked."""
        key = tuple(sizes.items())
        if not self.is_current:
            old = Old(words, self._old_layout(key), sizes, settings, extras)
            if len(words) != old.layout.words:
                raise ValueError("a record does not have the shape that its header gives")
            chosen = {name: sizes.get(name, 0) for name in self._size_names}
            for _, each in self._upgrades:
                chosen |= {name: int(size) for name, size in each.sizes(old).items()} if each.sizes else {}
            sizes, blank, moves = self._plan(key, key := tuple(chosen.items()))
            words = self._convert(old, blank, moves)
        self._checker(key).check(words)
        return words, sizes

    def decode_head(self, data: bytes) -> bytes:
        """Bytes that start with a record of fixed size, without its padding, and go on with other words."""
        size = 8 * self._old_layout(()).fixed_words
        if len(data) < size or len(data) % 8:
            raise ValueError("a waiting prediction is cut short")
        if self.is_current and not self._checker(()).has_rules:
            return data
        padded = np.frombuffer(data[:size].ljust(8 * self._old_layout(()).words, b"\0"), "<f8")
        return self.decode(padded, {})[0][: self.record.WORDS].tobytes() + data[size:]

    def _lay_out_old(self, sizes: tuple[tuple[str, int], ...]) -> Layout:
        return lay_out(self._saved["fields"], dict(sizes), self._saved["lanes"])

    def _make_plan(self, old_sizes: Any, new_sizes: Any) -> tuple[Sizes, Words, Any]:
        sizes = dict(new_sizes)
        moves = _moves(self._old_layout(old_sizes), layout(self.record, **sizes))
        return sizes, self.record.allocate(**sizes).words, moves

    def _convert(self, old: Old, blank: Words, moves: Any) -> Words:
        words = aligned_copy(blank)
        with np.errstate(all="ignore"):
            for old_type, new_type, sources, targets in moves:
                words.view(new_type)[targets] = old.words.view(old_type)[sources]
        for path, each in self._upgrades:
            if part := find(self.record(words), path):
                each.convert(part, old)
        return words


def _moves(old: Layout, new: Layout) -> list[tuple[Any, ...]]:
    """By pair of types, the elements that two layouts share. Of an array, they are the leading ones."""
    found = defaultdict(list)
    given = set(new.span_positions.tolist())
    for name, target in new.places.items():
        source = old.places.get(name)
        is_size = target.dtype == "i8" and not target.shape and target.first in given
        if source and len(source.shape) == len(target.shape) and not is_size:
            shared = list(map(min, source.shape, target.shape))
            found[source.dtype, target.dtype].append([source.indices(shared), target.indices(shared)])
    return [(*types, *np.concatenate(pairs, axis=1)) for types, pairs in found.items()]


@lru_cache(maxsize=256)
def _checker(record: Any, sizes: tuple[tuple[str, int], ...]) -> "Checker":
    return Checker(record, dict(sizes))


class Checker:
    """Kernels check no bounds, so every word that they use as a size, an index or a flag is checked here."""

    def __init__(self, record: Any, sizes: Sizes) -> None:
        self._record, self._sizes, self._layout = record, sizes, layout(record, **sizes)
        self._ranges = [each for each in ranges(record, sizes) if each[0] in self._layout.places]
        self._relations = [path for path, part in parts(record) if part.is_sound is not Record.is_sound]
        self.has_rules = bool(self._ranges or self._relations)
        self._limits: list[Any] | None = None  # made only for sizes that a real record has borne out

    def check(self, words: Words) -> None:
        plan = self._layout
        if len(words) != plan.words or (words.view(np.int64)[plan.span_positions] != plan.span_values).any():
            raise ValueError("a record does not have the shape that its header gives")
        if self._limits is None:
            found = [(path, find(self._record(words), path)) for path in self._relations]
            self._parts = [(path, type(part), part.start) for path, part in found if part]
            self._limits = list(self._gather())
        for dtype, indices, lowest, highest in self._limits:
            values = words.view(dtype)[indices]
            if not ((lowest <= values) & (values <= highest)).all():
                raise ValueError(next(self._faults(words)))
        for path, part, start in self._parts:
            if not part(words, start).is_sound(self._sizes):
                raise ValueError(f"the fields of {path.rstrip('.') or 'a record'} contradict each other")

    def _gather(self) -> Iterator[tuple[Any, ...]]:
        found = defaultdict(list)
        for name, _, lowest, highest in self._ranges:
            place = self._layout.places[name]
            found[place.dtype].append(np.broadcast_arrays(place.indices(place.shape), lowest, highest))
        for dtype, rows in found.items():
            yield dtype, *map(np.concatenate, zip(*rows, strict=True))

    def _faults(self, words: Words) -> Iterator[str]:
        for name, _, lowest, highest in self._ranges:
            values = self._layout.places[name].of(words)
            for value in values[~((lowest <= values) & (values <= highest))]:
                yield f"{name} is {value}, and must be from {lowest} to {highest}"
