"""A batch of interleaved keys: first every check, then the changes, then one compiled pass per thread."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from online.features.inputs import Labels
from online.features.packing import Workspace
from online.features.schema import Encoding, Schema
from online.features.series import Coded, Indices, code_text
from online.features.tables import Encoded, Table
from online.kernels import batch
from online.kernels.compiler.records import Matrix
from online.kernels.event import Event
from online.tracking.alerts.model import Alert
from online.tracking.fleet.roster import Roster, bytes_at, text_of
from online.tracking.streams import FirstEvent
from online.tracking.tracker import Tracker
from online.tracking.watch.shadows import score_shadow

ROWS_PER_THREAD = 5000  # fewer are done before a thread has started


class AlertChange(NamedTuple):
    """An alert that is new or has changed, and the row of the batch at which it did."""

    key: str
    alert: Alert
    row: int


class FleetBatch:
    def __init__(self, roster: Roster, workspace: Workspace, keys: Any, X: Any, labels: Labels) -> None:
        self.roster, self.workspace, self.labels = roster, workspace, labels
        self.table = Table(X, len(labels.y))
        if isinstance(keys, str):
            keys = Coded(np.zeros(self.table.rows, np.int64), [text_of("a key", keys)])
        coded = keys if isinstance(keys, Coded) else code_text(keys, "keys", partial(text_of, "a key"))
        self.codes, self.keys = coded
        if len(self.codes) != self.table.rows:
            raise ValueError(f"keys has {len(self.codes)} rows, but y has {self.table.rows}")
        if self.keys and self.keys[-1] is None:
            raise ValueError(f"keys has no value in row {int(np.argmax(self.codes == len(self.keys) - 1))}")
        counts = np.bincount(self.codes)
        self.ends = np.cumsum(counts)
        self.starts = self.ends - counts
        self.order = np.empty_like(self.codes)
        batch.group_rows.call(self.codes, self.starts.copy(), self.order)
        self._encoded: dict[Encoding, Encoded] = {}
        self._pauses: tuple[Any, Callable[[str, Tracker], None]] | None = None

    def pause_after(self, rows: Indices, paused: Callable[[str, Tracker], None]) -> None:
        if len(rows):
            self._pauses = np.zeros(len(self.codes), bool), paused
            self._pauses[0][rows] = True

    def _encode(self, schema: Schema) -> Encoded:
        if schema.encoding not in self._encoded:
            self._encoded[schema.encoding] = self.table.encode(schema.encoding)
        return self._encoded[schema.encoding]

    def admit(self, blank_for: Callable[[str, FirstEvent], Tracker], now: float) -> None:
        """Make the new streams and columns, or raise with nothing changed."""
        roster, labels = self.roster, self.labels
        roster.refresh()
        self.slots = np.array([roster.slots.get(key, -1) for key in self.keys], np.int64)
        new = np.flatnonzero(self.slots < 0)
        roster.check_room(len(new), 0)
        names = [text_of("a key", self.keys[code]) for code in new.tolist()]
        timed = (
            ~np.isnan(labels.times[self.order[self.starts[new]]])
            if len(labels.times)
            else np.zeros(len(new), bool)
        )
        first_events = [
            FirstEvent(len(labels.given) > 0, bool(self.table.fields), has_time) for has_time in (False, True)
        ]
        blanks = [
            blank_for(name, first_events[has_time])
            for name, has_time in zip(names, timed.tolist(), strict=True)
        ]

        identities = np.empty(len(self.keys), np.int64)
        identities[self.slots >= 0] = roster.schemas[self.slots[self.slots >= 0]]
        identities[new] = [id(blank.state.schema) for blank in blanks]
        blank_of = dict(zip(new.tolist(), blanks, strict=True))

        def tracker_of(code: int) -> Tracker:
            return blank_of.get(code) or roster.trackers[self.slots[code]]

        wider = self._wider_schemas(identities, tracker_of)
        growth: dict[tuple[int, Schema, bool], int] = {}
        size = 0
        for code in wider.keys() | blank_of.keys():
            state = tracker_of(code).state
            case = id(state.sizes), wider.get(code, state.schema), code in blank_of
            if case not in growth:
                held = 0 if code in blank_of else bytes_at(state.sizes)
                growth[case] = bytes_at(state.sizes_for(case[1])) - held
            size += growth[case]
        roster.check_room(len(new), size)

        for code in wider.keys() - blank_of.keys():
            tracker_of(code).state.adopt(wider[code])
            roster.moved.add(int(self.slots[code]))
        trackers = self._new_trackers(blank_of, wider)
        self.slots[new] = roster.add(names, trackers, now)
        roster.arrive_together(self.slots, now)
        roster.refresh()

    def _wider_schemas(self, identities: Indices, tracker_of: Callable[[int], Tracker]) -> dict[int, Schema]:
        """The schema that each stream will need, for those that will need another."""
        wider = {}
        _, examples, variants = np.unique(identities, return_index=True, return_inverse=True)
        trackers = [tracker_of(code) for code in examples.tolist()]
        schemas = [tracker.state.schema for tracker in trackers]
        if len(self.labels.given):
            for tracker in trackers:
                tracker.refuse_prediction()
        for encoded, members in self._by_encoding(schemas):
            lacking = np.zeros(len(schemas), bool)
            for variant in members:
                encoded.check_kinds(schemas[variant])
                lacking[variant] = not encoded.numbers.keys() <= schemas[variant].numeric
            if encoded.has_levels:
                needy = lacking[variants]
                needy[self.codes[(encoded.places(schemas, variants[self.codes]) < 0).any(axis=1)]] = True
                for code in np.flatnonzero(needy & np.isin(variants, members)).tolist():
                    rows = self.order[self.starts[code] : self.ends[code]]
                    wider[code] = encoded.extend(schemas[variants[code]], rows)
                continue
            for variant in members:
                if (schema := encoded.extend(schemas[variant])) is not schemas[variant]:
                    wider |= dict.fromkeys(np.flatnonzero(variants == variant).tolist(), schema)
        return wider

    def _by_encoding(self, schemas: list[Schema]) -> list[tuple[Encoded, list[int]]]:
        """Overrides may give streams different encodings; nearly always there is one."""
        members: dict[Encoded, list[int]] = {}
        for variant, schema in enumerate(schemas):
            members.setdefault(self._encode(schema), []).append(variant)
        return list(members.items())

    def _new_trackers(self, blank_of: dict[int, Tracker], wider: dict[int, Schema]) -> list[Tracker]:
        widened, trackers, spare = {}, [], Workspace()
        for code, blank in blank_of.items():
            case = blank, wider.get(code, blank.state.schema)
            if case not in widened:
                widened[case] = blank.copy(spare)
                widened[case].state.adopt(case[1])
            trackers.append(widened[case].copy(self.workspace))
        return trackers

    def run(self, scores: Matrix, threads: int) -> list[AlertChange]:
        _, examples, variants = np.unique(
            self.roster.schemas[self.slots], return_index=True, return_inverse=True
        )
        schemas = [self.roster.trackers[slot].state.schema for slot in self.slots[examples].tolist()]
        chosen, streams = variants[self.codes], self.slots[self.codes]
        jobs = []
        for encoded, members in self._by_encoding(schemas):
            order = (
                self.order
                if len(members) == len(schemas)
                else self.order[np.isin(chosen[self.order], members)]
            )
            inputs = encoded.places(schemas, chosen), encoded.values, self.labels, scores
            parts = max(min(threads, len(self.keys), len(order) // ROWS_PER_THREAD), 1)
            sorted_codes = self.codes[order] if parts > 1 else order
            cuts = np.searchsorted(
                sorted_codes, sorted_codes[[len(order) * i // parts for i in range(1, parts)]]
            )
            jobs += [(streams, order, inputs, *span) for span in pairwise([0, *cuts.tolist(), len(order)])]
        with self.roster.in_batch():
            if len(jobs) == 1:
                return self._work(*jobs[0])
            with ThreadPoolExecutor(threads) as pool:
                return list(chain.from_iterable(pool.map(lambda job: self._work(*job), jobs)))

    def score_shadows(self, shadows: dict[str, Any]) -> None:
        for slot, start, end in zip(self.slots, self.starts, self.ends, strict=True) if shadows else ():
            stream, rows = self.roster.trackers[slot].stream, self.order[start:end]
            for name, shadow in shadows.items():
                score_shadow(stream, name, self.labels.y[rows], self.labels.given[rows], shadow[rows])

    def _work(
        self, streams: Indices, order: Indices, inputs: Any, start: int, stop: int
    ) -> list[AlertChange]:
        event, changes = Event(self.workspace.words.copy()), list[AlertChange]()
        if self._pauses:
            pausing, paused = self._pauses
            for last in (start + np.flatnonzero(pausing[order[start:stop]])).tolist():
                changes += self._take_in(event, streams, order, inputs, start, last + 1)
                slot, start = streams[order[last]], last + 1
                paused(self.roster.keys[slot], self.roster.trackers[slot])
        return changes + list(self._take_in(event, streams, order, inputs, start, stop))

    def _take_in(
        self, event: Event, streams: Indices, order: Indices, inputs: Any, start: int, stop: int
    ) -> Iterator[AlertChange]:
        roster, now = self.roster, self.labels.clock.item()
        while (
            start := batch.observe_rows.call(roster.memory, streams, order, event.words, *inputs, start, stop)
        ) < stop:
            row = order.item(start)
            slot = streams.item(row)
            yield from (AlertChange(roster.keys[slot], alert, row) for alert in roster.attend(slot, now))
            roster.locate([slot])
            start += 1
