"""The confidence radii of a Report."""

from typing import Any

from online.predictors.core import Core
from online.tracking.floor import Floor
from online.tracking.settings import Settings


def radii_fields(core: Core, floor: Floor, settings: Settings, notes: list[str]) -> dict[str, Any]:
    """The Report's fields for a stream that is past its warm-up."""
    return {}
