"""Checks settings that may hold credentials."""

from typing import Any

from pydantic import ValidationError

from online.tracking.settings import Model


def checked(model: type[Model], values: dict[str, Any], prefix: str = "") -> Model:
    """Build settings, with any fault told in one line that quotes no value."""
    try:
        return model(**values)
    except ValidationError as error:
        faults = [
            (f"{prefix}{'.'.join(map(str, fault['loc']))}: " if fault["loc"] else prefix)
            + (
                "unknown setting"
                if fault["type"] == "extra_forbidden"
                else fault["msg"].removeprefix("Value error, ")
            )
            for fault in error.errors()
        ]
        raise ValueError("; ".join(faults)) from None
