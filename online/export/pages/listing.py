"""A fleet's streams, worst first, also by what has happened to them and is over."""

from datetime import UTC
from math import inf
from typing import Any

import numpy as np

from online.export.labels import as_text
from online.tracking.calendar import dated
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.overview import overview
from online.tracking.report.verdict import STANDINGS, Standing, Story, foremost, is_gap, severity
from online.tracking.report.words import Episode, counted, title_of
from online.tracking.status import NO_DATA, WARMING_UP

SHARE_STEPS = 5  # or streams that are much alike would keep changing places


class Listing:
    """For a finished input; or, given `recent` seconds, for a live fleet, whose older alerts no longer count."""

    def __init__(self, fleet: Fleet, recent: float = inf) -> None:
        self.view = view = overview(fleet)
        self._live = recent < inf
        end = np.fmax.reduce(view.last_time, initial=-inf)
        self.until = None if self._live else dated(end, UTC)
        stopped = is_gap(end - view.last_time, view.last_time - view.first_time, view.events) & (
            not self._live
        )
        cases = {
            "no_data": view.status == NO_DATA,
            "stopped": stopped,
            "warming_up": view.status == WARMING_UP,
        }
        self._ranks = np.select(
            list(cases.values()), list(map(STANDINGS.index, cases)), STANDINGS.index("ok")
        )
        self._stories: dict[int, Story] = {}
        paged, lengths = np.zeros((2, len(view.keys)))
        for slot in np.flatnonzero(view.fired.any(axis=0) | (view.firing > 0)).tolist():
            with fleet.lock:
                alerts = fleet.alerts(view.keys[slot]) if view.keys[slot] in fleet else []
            oldest = np.nan_to_num(view.last_time[slot], nan=view.last_seen[slot]) - recent
            alerts = [a for a in alerts if a.end_time is None or a.end_time.timestamp() >= oldest]
            story = self._stories[slot] = Story(alerts, view.watching[slot])
            self._ranks[slot] = STANDINGS.index(story.standing(stopped[slot], self.standing(slot)))
            paged[slot], lengths[slot] = max(map(severity, story.incidents), default=(False, 0))
        shares = np.floor(SHARE_STEPS * np.nan_to_num(view.share).clip(0, 1)) * view.watching
        never_live = cases["no_data"] & ~view.stalled  # such as pods that were gone before a backfill
        self.ranking = np.lexsort([-shares, -lengths, -paged, self._ranks, never_live])

    def standing(self, slot: int) -> Standing:
        return STANDINGS[self._ranks[slot]]

    def standings(self) -> dict[Standing, int]:
        return dict(zip(STANDINGS, np.bincount(self._ranks, minlength=len(STANDINGS)).tolist(), strict=True))

    def row(self, slot: int) -> dict[str, Any]:
        summary, remark = self.view.summary(slot), counted(self.view.events[slot], "event")
        if (story := self._stories.get(slot)) and story.incidents:
            told = [foremost(story.firing)] if story.firing else max(story.incidents, key=severity)
            title, episode = title_of(foremost(told), self.view.watching[slot]), Episode(told, self._live)
            remark = f"{title} {episode.when}" if story.firing else f"{title}, {episode.lasted}"
        return {
            "key": as_text(summary.key),
            "labels": summary.labels,
            "standing": self.standing(slot),
            "remark": remark,
        }
