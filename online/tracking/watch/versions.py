"""The names and figures of a watched model's versions and shadows."""

from math import exp, sqrt
from typing import Any

import numpy as np

from online.features.inputs import version_name
from online.kernels.compiler.records import Integers
from online.kernels.stream import Stream
from online.kernels.watch.releases import ABSOLUTE, FEWEST, NAME_WORDS, WEIGHT, Releases, Version, find
from online.kernels.watch.shadows import Shadow
from online.kernels.watch.watch import Watch
from online.tracking.report.recent import figures_of
from online.tracking.report.watching import VersionFigures

UNNAMED = "(unnamed)"
SURE = 0.95
LOOKS = (
    10.0  # the price of looking at a comparison whenever one likes: a normal mixture's, at about 1,000 events
)


def packed(name: str) -> Integers:
    """A name as a record keeps it. A long one keeps its start and its end, where builds differ."""
    text, room = name.encode(errors="replace"), 8 * NAME_WORDS
    if len(text) > room:
        text = text[: room // 2 - 3] + b"..." + text[-room // 2 :]
    return np.frombuffer(text.ljust(room, b"\0"), "<i8")


def unpacked(words: Integers) -> str:
    return words.astype("<i8").tobytes().rstrip(b"\0").decode(errors="ignore")


def name_versions(stream: Stream) -> None:
    """Copy the names of new versions into the record, so that they are saved and shipped with it."""
    if not stream.history.watching:
        return
    releases = stream.watch.releases
    for at in range(releases.count):
        if not releases.names[at].any() and (name := version_name(Version(releases.versions[at]).code)):
            releases.names[at] = packed(name)


def name_of(releases: Releases, code: float) -> str | None:
    at = find(releases, code)
    return (unpacked(releases.names[at]) or None) if at >= 0 else None


def _verdict(score: float, ratio: float | None) -> dict[str, Any]:
    confidence = max(1 - sqrt(LOOKS) * exp(-(score**2) / 2 * (1 - 1 / LOOKS)), 0.0)
    decided = confidence >= SURE and (ratio is None or (ratio > 1) == (score > 0))
    verdict = ("worse" if score > 0 else "better") if decided else "undecided"
    return {"ratio": ratio, "confidence": confidence, "verdict": verdict}


def _release_figures(releases: Releases, at: int) -> VersionFigures:
    version = Version(releases.versions[at])
    fields = figures_of(version.weight, *version.sums.tolist())
    if version.ratio and version.own[WEIGHT] >= FEWEST:
        fields |= _verdict(version.score, version.ratio if version.ratio < 1e100 else None)
        fields["against"] = name_of(releases, version.against) or UNNAMED
    fields["role"] = "serving" if at == releases.serving else "other"
    return VersionFigures(events=int(version.events), **fields)


def _shadow_figures(shadow: Shadow, serving: str, wander: float) -> VersionFigures:
    fields = figures_of(shadow.weight, *shadow.sums.tolist())
    if shadow.events >= FEWEST:
        score = shadow.difference / sqrt(shadow.squares * wander) if shadow.squares else 0.0
        fields |= _verdict(
            score, shadow.sums[ABSOLUTE] / shadow.served_error if shadow.served_error else None
        )
    return VersionFigures(role="shadow", events=int(shadow.events), against=serving, **fields)


def version_figures(watch: Watch) -> dict[str, VersionFigures]:
    """Empty for a model that has had neither a named version nor a shadow."""
    releases, shadows = watch.releases, watch.shadows
    names = [unpacked(words) or UNNAMED for words in releases.names[: releases.count]]
    figures = {name: _release_figures(releases, at) for at, name in enumerate(names)}
    serving = names[releases.serving] if names else UNNAMED
    for words, row in zip(shadows.names, shadows.rows, strict=True):
        if words.any() and (name := unpacked(words)) != serving:
            figures[name] = _shadow_figures(Shadow(row), serving, watch.loss.rise.wander)
    return {} if list(figures) == [UNNAMED] else figures
