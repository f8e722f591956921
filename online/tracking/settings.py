"""The settings of a monitor and of a fleet, the same in Python, in TOML and as flags."""

from datetime import timedelta
from functools import cache
from math import inf
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

MAX_LAGS = 400
Model = TypeVar("Model", bound=BaseModel)

_zones = cache(available_timezones)


def _names(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


def _open_ended(bounds: Any) -> Any:
    if not isinstance(bounds, (tuple, list)) or len(bounds) != 2:
        return (None, None) if bounds is None else bounds
    return None if bounds[0] == -inf else bounds[0], None if bounds[1] == inf else bounds[1]


def _ordered(names: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """Saved settings are compared, and a set's order differs from one process to the next."""
    return tuple(sorted(set(names), key=repr))


def _crossed(value: Any) -> Any:
    return value.replace(":", "*").split("*") if isinstance(value, str) else value


Names = Annotated[tuple[str | int, ...], BeforeValidator(_names), AfterValidator(_ordered)]
Interaction = Annotated[tuple[str | int, ...], BeforeValidator(_crossed), Field(min_length=2, max_length=4)]


class Settings(BaseModel):
    """The settings of one stream."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: Literal["mean", "regression", "adaptive"] = Field(
        "adaptive", description="The built-in predictor."
    )
    alpha: float = Field(2.0, ge=1, le=2, description="The power of the loss |y − ŷ|^α, from 1 to 2.")
    memory: float | None = Field(
        None, ge=2, le=1e15, description="The regression model's memory, in events. Unlimited by default."
    )
    lags: int | None = Field(
        None,
        ge=0,
        le=MAX_LAGS,
        description="Earlier targets to use as features. By default 3 for a predicted stream without features.",
    )
    seasons: bool | None = Field(
        None,
        description="Daily and weekly terms from the time. By default on for a predicted stream without features.",
    )
    categorical: Names = Field((), description="Features whose numbers are really categories.")
    interactions: Annotated[tuple[Interaction, ...], BeforeValidator(_names)] = Field(
        (), description="Features to multiply or cross, such as hour*workday."
    )
    bounds: Annotated[tuple[float | None, float | None], BeforeValidator(_open_ended)] = Field(
        (None, None), description="The least and the greatest prediction, also for intervals."
    )
    noise_level: float | None = Field(
        None,
        gt=0,
        le=1e60,
        description="Known noise for the Theorem 4 bound, in the target's units: the mean loss is its α-th power.",
    )
    confidence: float = Field(0.95, gt=0, lt=1, description="The confidence of the radii.")
    tolerance: float | None = Field(
        None,
        gt=0,
        description="An excess mean loss. The report says how many more events each radius needs to reach it.",
    )
    parameter_radius: float | None = Field(
        None,
        gt=0,
        le=1e60,
        description="For the ERM radius: the largest norm of the coefficients and intercept.",
    )
    orlicz_order: float = Field(
        1.0, ge=0.01, le=100, description="For the ERM radius: the order p of the Orlicz norm."
    )
    orlicz_norm: float | None = Field(
        None, gt=0, description="For the ERM radius: the Orlicz norm, if known. By default it is estimated."
    )
    false_alert_every: float = Field(
        100_000, ge=100, le=1e15, description="The false-alert budget: at most one in this many events."
    )
    min_share: float = Field(0.05, ge=0, lt=1, description="The share of loss that is worth an alert.")
    timezone: str | None = Field(
        None,
        description="The clock that the seasons follow, such as Europe/Berlin. By default the times' own, else UTC.",
    )
    direction: Literal["both", "up", "down"] = Field("both", description="The way in which a change matters.")
    min_change: float = Field(
        0, ge=0, description="The least change that is worth an alert, in the target's units."
    )
    stale_after: float | None = Field(
        None,
        gt=0,
        description="Seconds without an event before the status is no_data. By default an hour, or five usual gaps.",
    )

    @field_validator("stale_after", "expire_after", "label_timeout", mode="before", check_fields=False)
    @classmethod
    def _in_seconds(cls, value: Any) -> Any:
        return value.total_seconds() if isinstance(value, timedelta) else value

    @field_validator("timezone", mode="before")
    @classmethod
    def _known_zone(cls, zone: Any) -> Any:
        name = getattr(zone, "key", zone)
        if isinstance(name, str) and name not in _zones():
            raise ValueError("must be a name from the tz database, such as Europe/Berlin")
        return name

    @model_validator(mode="after")
    def _agree(self) -> Self:
        lowest, highest = self.bounds
        if lowest is not None and highest is not None and lowest > highest:
            raise ValueError(f"bounds must be (lowest, highest), not {self.bounds}")
        if self.memory is not None and self.model != "regression":
            raise ValueError('memory applies only to the "regression" model')
        return self


class FleetSettings(Settings):
    """The settings of a fleet: those of its streams, and its own."""

    overrides: dict[str, dict[str, Any]] = Field(
        {},
        description="Stream settings by key pattern, such as checkout-*. The first pattern that matches applies.",
    )
    max_streams: int = Field(250_000, ge=1, description="A new stream past this many is refused.")
    max_bytes: int = Field(
        8 * 2**30, ge=1, description="A stream or a column that would pass this is refused."
    )
    expire_after: float | None = Field(
        None, gt=0, description="Seconds without an event before a stream is retired."
    )
    pages_per_week: float = Field(1.0, gt=0, description="The whole fleet's budget of false pages.")
    max_pending: int = Field(
        250_000, ge=1, description="Predictions that may wait for a label. Past it, the oldest expires."
    )
    label_timeout: float | None = Field(
        None, gt=0, description="Seconds that a prediction waits for its label."
    )

    def for_streams(self, pattern: str | None = None) -> Settings:
        shared = {name: getattr(self, name) for name in Settings.model_fields}
        return validated(Settings, shared | (self.overrides[pattern] if pattern is not None else {}))

    @model_validator(mode="after")
    def _check_overrides(self) -> Self:
        for pattern in self.overrides:
            try:
                self.for_streams(pattern)
            except ValueError as error:
                raise ValueError(f"overrides for {pattern!r}: {error}") from None
        return self


def validated(model: type[Model], values: dict[str, Any]) -> Model:
    """Build settings, with any fault told in one line."""
    try:
        return model(**values)
    except ValidationError as error:
        raise ValueError("; ".join(map(_describe, error.errors()))) from None


def _describe(fault: Any) -> str:
    name = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        return f"unknown setting {name!r}"
    if name == "alpha":
        return f"alpha must be between 1 and 2, not {fault['input']!r}"
    if name.startswith("interactions") and fault["type"] in ("too_short", "too_long"):
        return f"interactions must be a list of groups of 2 to 4 features, such as ['a*b'], not {fault['input']!r:.60}"
    message = fault["msg"].removeprefix("Value error, ")
    return f"{name}: {message}, not {fault['input']!r:.60}" if name else message
