"""Which settings each key's stream has."""

from fnmatch import fnmatchcase
from typing import Any

from online.tracking.settings import FleetSettings, Settings, validated

CONTROLS = ("timezone", "direction", "min_change")


def checked_controls(controls: dict[str, Any]) -> dict[str, Any]:
    if unknown := controls.keys() - CONTROLS:
        raise ValueError(f"a source may set {', '.join(CONTROLS)}, and not {min(unknown)!r}")
    return validated(Settings, controls).model_dump(include=set(controls))


class Rules:
    """A key pattern's settings come before its source's, and those before the fleet's."""

    def __init__(self, settings: FleetSettings) -> None:
        self._fleet = settings
        self._known: dict[tuple[Any, ...], Settings] = {}  # so that streams share one object

    def settings_of(self, key: str, controls: dict[str, Any]) -> Settings:
        patterns = self._fleet.overrides
        pattern = next((each for each in patterns if fnmatchcase(key, each)), None) if patterns else None
        if (case := (pattern, *controls.items())) not in self._known:
            self._known[case] = self._combine(pattern, controls)
        return self._known[case]

    def _combine(self, pattern: str | None, controls: dict[str, Any]) -> Settings:
        overridden = self._fleet.overrides[pattern] if pattern is not None else {}
        added = {name: value for name, value in controls.items() if name not in overridden}
        return self._fleet.for_streams(pattern).model_copy(update=added)
