"""The pages. Each is one document with its scripts inside, and may load nothing from anywhere else."""

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from datetime import timedelta
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from online.export.labels import as_text
from online.export.pages.listing import Listing
from online.export.pages.picture import Picture
from online.export.recording import RecordingFleet
from online.tracking.report.verdict import STANDINGS

ASSETS = Path(__file__).parent / "assets"
# With Plotly's 4.7 MB, these keep a report under 10 MB.
BRIEF_BYTES = 2_400_000
CHART_BYTES = 2_400_000
SKETCH_POINTS = 128
POINT_BYTES = 36
SCRIPTS = ("text.js", "charts.js", "plot.js", "zoom.js", "stream.js", "list.js")
_ABRIDGED = "To stay small, this report has every chart only for its worst streams. Run this one alone to see its own."


def as_json(value: Any) -> str:
    """Without a <, no text can close the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def page(title: str, script: Path, data: Any = None, *, live: bool = False) -> str:
    """The common charts and list, started by `script`. Only a live page may call its own server."""
    from plotly.offline import get_plotlyjs

    own = (path.read_text("utf-8") for path in (*(ASSETS / name for name in SCRIPTS), script))
    scripts = [get_plotlyjs(), "\n".join(own)]
    hashes = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts)
    policy = [
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; img-src data: blob:",
        "script-src " + " ".join(f"'sha256-{digest}'" for digest in hashes),
        *["connect-src 'self'"] * live,
    ]
    return Template((ASSETS / "page.html").read_text("utf-8")).substitute(
        title=escape(as_text(title)),
        policy="; ".join(policy),
        style=(ASSETS / "page.css").read_text("utf-8"),
        data=as_json(data),
        scripts="\n".join(f"<script>{text}</script>" for text in scripts),
    )


def write_report(
    fleet: RecordingFleet,
    path: str | os.PathLike[str],
    title: str = "Report",
    notes: Sequence[str] = (),
    doubts: Sequence[str] = (),
    horizon: int | timedelta | None = None,
) -> None:
    """Write one self-contained file.

    `doubts` are sentences on input that was not used, for each verdict. `horizon` is how far to draw forecasts.
    """
    if not isinstance(fleet, RecordingFleet):
        raise TypeError(
            f"a report needs a RecordingFleet, which keeps a history, not a {type(fleet).__name__}"
        )
    with fleet.lock:
        listing, keys, streams, room = Listing(fleet), {}, list[dict[str, Any]](), BRIEF_BYTES
        standings = listing.standings()
        for slot in listing.ranking.tolist():
            key = listing.view.keys[slot]
            stream = listing.row(slot) | Picture(fleet, key).brief(listing.until, doubts)
            if (room := room - len(as_json(stream))) < 0 and streams:
                break
            standings[listing.standing(slot)] -= 1  # a verdict knows more than the list does
            standings[stream["standing"]] += 1
            keys[stream["key"]] = key
            streams.append(stream)
        streams.sort(key=lambda stream: STANDINGS.index(stream["standing"]))
        _add_charts(fleet, [(keys[stream["key"]], stream) for stream in streams], room + CHART_BYTES, horizon)
    data = {"streams": streams, "standings": standings, "notes": list(notes)}
    Path(path).write_bytes(page(title, ASSETS / "report.js", data).encode())


def _add_charts(
    fleet: RecordingFleet,
    streams: list[tuple[str, dict[str, Any]]],
    room: int,
    horizon: int | timedelta | None,
) -> None:
    """The worst get everything, while that leaves the others room for a sketch or takes at most half."""
    half = room // 2
    for place, (key, stream) in enumerate(streams):
        picture, others = Picture(fleet, key), len(streams) - place - 1
        if not place or room > min(others * SKETCH_POINTS * POINT_BYTES, half):
            more = picture.detail(horizon)
        else:
            more = picture.sketch(max(room // (others + 1) // POINT_BYTES, SKETCH_POINTS))
            more["notes"] = [*stream["notes"], _ABRIDGED]
        if (room := room - len(as_json(more))) < 0 and place:
            for _, rest in streams[place:]:
                rest["notes"] = [*rest["notes"], _ABRIDGED]
            return
        stream |= more
