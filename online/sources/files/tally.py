"""The account of what was wrong with a file."""

from typing import Any

import numpy as np

MATERIAL_SHARE = 0.01
MATERIAL_RUN = 5  # rows; an incident can be over in as few


class Tally:
    """Counts faults by kind, and keeps the first example of each. `lines` are rising line numbers."""

    def __init__(self) -> None:
        self.dropped_rows = self._lost_rows = 0
        self._kinds: dict[str, tuple[int, str]] = {}
        self._latest_run = self._longest_run = (0, 0)  # of lost rows: their number, and the first one's line

    def say(self, sentence: str) -> None:
        self._kinds[sentence] = (0, "")

    def count(self, kind: str, lines: Any, example: object = None) -> None:
        if len(lines):
            where = f"line {lines[0]:,}" + ("" if example is None else f", {str(example)[:60]!r}")
            before, first = self._kinds.get(kind, (0, where))
            self._kinds[kind] = (before + len(lines), first)

    def drop(self, reason: str, lines: Any, example: object = None) -> None:
        """Rows that were never events, such as comments."""
        self.dropped_rows += len(lines)
        self.count(f"Rows left out because {reason}", lines, example)

    def lose(self, reason: str, lines: Any, example: object = None) -> None:
        """Rows that may have been events, so that an incident could hide in them."""
        self.drop(reason, lines, example)
        self._lost_rows += len(lines)
        self.find_runs(np.asarray(lines))

    def find_runs(self, lines: np.ndarray, places: np.ndarray | None = None) -> None:
        """Note the runs among unusable rows: those whose `places`, by default their lines, follow each other."""
        if not len(lines):
            return
        starts = np.r_[0, np.flatnonzero(np.diff(lines if places is None else places) != 1) + 1]
        lengths, firsts = np.diff(starts, append=len(lines)), lines[starts]
        if sum(self._latest_run) == lines[0]:
            lengths[0], firsts[0] = lengths[0] + self._latest_run[0], self._latest_run[1]
        self._latest_run = int(lengths[-1]), int(firsts[-1])
        if lengths.max() > self._longest_run[0]:
            self._longest_run = int(lengths.max()), int(firsts[lengths.argmax()])

    def blind_spot(self, events: int) -> str | None:
        """Why no verdict on these events can say that all is well, if there is a reason."""
        if self._lost_rows > MATERIAL_SHARE * (rows := events + self._lost_rows):
            return f"{self._lost_rows:,} of the {rows:,} rows could not be used."
        length, line = self._longest_run
        return (
            f"{length:,} rows in a row could not be used, from line {line:,}."
            if length >= MATERIAL_RUN
            else None
        )

    def notes(self) -> list[str]:
        """One sentence for each kind, in the order of their first appearance."""
        return [
            f"{kind}: {count:,} ({'first at ' if count > 1 else ''}{first})." if count else kind
            for kind, (count, first) in self._kinds.copy().items()
        ]
