"""The pages. Each is one document with its scripts inside, and may load nothing from anywhere else."""

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from online.export.labels import as_text
from online.export.picture import picture_of
from online.export.recording import RecordingFleet
from online.tracking.fleet.overview import overview

ASSETS = Path(__file__).parent / "assets"
# With Plotly's 4.7 MB, these keep a report under 10 MB.
PICTURE_BYTES = 3_500_000
LIST_BYTES = 800_000


def as_json(value: Any) -> str:
    """Without a <, no text can close the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def page(title: str, script: Path, data: Any = None, *, live: bool = False) -> str:
    """The common charts and list, started by `script`. Only a live page may call its own server."""
    from plotly.offline import get_plotlyjs

    own = (path.read_text("utf-8") for path in (ASSETS / "charts.js", ASSETS / "page.js", script))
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
    fleet: RecordingFleet, path: str | os.PathLike[str], title: str = "Report", notes: Sequence[str] = ()
) -> None:
    """Write one self-contained file. Streams are listed worst first, and as many as fit get their charts."""
    streams, pictures = [], list[Any]()
    list_room, picture_room = LIST_BYTES, PICTURE_BYTES
    with fleet.lock:
        view = overview(fleet)
        for slot in view.ranking.tolist():
            summary = view.summary(slot).model_dump(exclude={"labels", "last_seen"})
            if (list_room := list_room - len(as_json(summary))) < 0:
                break
            streams.append(summary)
            if picture_room > 0 and (summary["key"] in fleet.history.pasts or fleet.history.free):
                picture = picture_of(fleet, summary["key"])
                if (picture_room := picture_room - len(as_json(picture))) > 0 or not pictures:
                    pictures.append(picture)
    data = {"streams": streams, "pictures": pictures, "statuses": view.statuses(), "notes": list(notes)}
    Path(path).write_bytes(page(title, ASSETS / "report.js", data).encode())
