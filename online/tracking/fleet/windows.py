"""The periods that a fleet ignores, kept for the streams that are yet to come."""

from fnmatch import fnmatchcase

from online.tracking.calendar import MAX_WINDOWS

Period = tuple[float, float]
Window = tuple[str, float, float]  # a key pattern and a period


class Windows:
    def __init__(self) -> None:
        self._periods: dict[str, list[Period]] = {}

    def __contains__(self, window: Window) -> bool:
        return window[1:] in self._periods.get(window[0], ())

    def listed(self) -> list[Window]:
        return [(pattern, *period) for pattern, periods in self._periods.items() for period in periods]

    def periods_of(self, key: str) -> tuple[Period, ...]:
        if not self._periods:
            return ()
        matching = [periods for pattern, periods in self._periods.items() if fnmatchcase(key, pattern)]
        return tuple(each for periods in matching for each in periods)

    def make_room(self, now: float) -> None:
        """A past period may still matter to a backfill, so one is forgotten only when there are too many."""
        if len(listed := self.listed()) < MAX_WINDOWS:
            return
        pattern, start, end = min(listed, key=lambda window: window[2])
        if end > now:
            raise ValueError(f"a fleet may have {MAX_WINDOWS:,} periods to ignore that have yet to end")
        self._periods[pattern].remove((start, end))
        if not self._periods[pattern]:
            del self._periods[pattern]

    def add(self, window: Window) -> None:
        if window not in self:
            self._periods.setdefault(window[0], []).append(window[1:])
