"""How far a topic's partitions have been read, and which of their messages are the past."""

from typing import Any

from online.sources.live import LiveSource


class Partitions:
    """Each dict is by partition number. Tells `source` of messages that are lost or read again."""

    def __init__(self, topic: str, source: LiveSource) -> None:
        self._topic, self._source = topic, source
        self.offsets: dict[int, int] = {}  # the next to read
        self.history: dict[int, int] = {}  # where the past ends, until that is passed
        self.ends: dict[int, int] = {}  # where they ended at this start, until that is passed
        self._stamps: dict[int, int] = {}  # Kafka's latest timestamp among the messages read
        self._known_until: dict[int, int] = {}  # of a rewound one: what its stamp was before

    def position(self) -> dict[str, Any]:
        return {"kafka": self._topic} | {
            name: {str(number): value for number, value in values.items()}
            for name, values in self._saved().items()
        }

    def resume(self, position: dict[str, Any], wanted: list[int] | None) -> None:
        for name, values in self._saved().items():
            values.update((int(number), value) for number, value in position.get(name, {}).items())
        self.history = {number: end for number, end in self.history.items() if not wanted or number in wanted}

    def _saved(self) -> dict[str, dict[int, int]]:
        return {
            "offsets": self.offsets,
            "history": self.history,
            "stamps": self._stamps,
            "known_until": self._known_until,
        }

    def take_on(self, number: int, low: int, high: int, *, from_end: bool, is_past: bool) -> None:
        """`low` and `high` are its watermarks. The keywords apply if it has no saved offset."""
        if number not in self.offsets:
            self.offsets[number] = high if from_end else low
        elif (offset := self.offsets[number]) > high:
            self._source.fault(
                "Partitions read again, as they end before the saved offset", f"partition {number}"
            )
            self.offsets[number], is_past = low, True
            self._known_until[number] = self._stamps.get(number, 0)
        else:
            is_past = False
            if offset < low:
                lost = f"partition {number}, offsets {offset} to {low - 1}"
                self._source.drop("Kafka deleted them first", lost, low - offset)
                self.offsets[number] = low
        self.ends[number] = high
        if is_past:
            self.history[number] = high
        self.note_ends()

    def is_new(self, number: int, offset: int, stamp: int) -> bool:
        """Count a message as read. False for one that was read before its partition was rewound."""
        self.offsets[number] = offset + 1
        if stamp > self._stamps.get(number, 0):
            self._stamps[number] = stamp
        return not (0 < stamp <= self._known_until.get(number, 0) and offset < self.history.get(number, 0))

    def reach_end(self, number: int, offset: int) -> None:
        """Transaction markers take offsets, so the last message may lie before the end."""
        self.offsets[number] = max(offset, self.offsets[number])
        self.history.pop(number, None)
        self.ends.pop(number, None)

    def note_ends(self) -> None:
        for ends in self.history, self.ends:
            for number in [number for number, end in ends.items() if self.offsets[number] >= end]:
                del ends[number]
        for number in self._known_until.keys() - self.history.keys():
            del self._known_until[number]
