"""The options that a regressor and a monitor both take, in every spelling that they accept."""

from math import inf
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field


def _names(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


def _ordered(names: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """Saved settings are compared, and a set's order differs from one process to the next."""
    return tuple(sorted(set(names), key=repr))


def _crossed(value: Any) -> Any:
    return value.replace(":", "*").split("*") if isinstance(value, str) else value


def _open_ended(bounds: Any) -> Any:
    if not isinstance(bounds, (tuple, list)) or len(bounds) != 2:
        return (None, None) if bounds is None else bounds
    return None if bounds[0] == -inf else bounds[0], None if bounds[1] == inf else bounds[1]


def _rising(bounds: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    lowest, highest = bounds
    if lowest is not None and highest is not None and lowest > highest:
        raise ValueError(f"bounds must be (lowest, highest), not {bounds}")
    return bounds


Names = Annotated[tuple[str | int, ...], BeforeValidator(_names), AfterValidator(_ordered)]
_Interaction = Annotated[tuple[str | int, ...], BeforeValidator(_crossed), Field(min_length=2, max_length=4)]
Interactions = Annotated[tuple[_Interaction, ...], BeforeValidator(_names)]
_Bound = Annotated[float, Field(allow_inf_nan=False)] | None
Bounds = Annotated[tuple[_Bound, _Bound], BeforeValidator(_open_ended), AfterValidator(_rising)]
