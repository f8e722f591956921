"""The kinds of live source that the configuration can name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

from online.sources.kafka.settings import KafkaSettings
from online.sources.live_settings import checked
from online.sources.prometheus.settings import PrometheusSettings
from online.tracking.settings import FleetSettings, Settings, validated

if TYPE_CHECKING:
    from online.sources.base import Source


class Controlled(BaseModel):
    """What any source may set for its streams. A key pattern's setting comes first, and the fleet's last."""

    timezone: str | None = None
    direction: Literal["both", "up", "down"] | None = None
    min_change: float | None = None

    @property
    def controls(self) -> dict[str, Any]:
        return self.model_dump(include=set(Controlled.model_fields), exclude_none=True)

    @model_validator(mode="after")
    def _as_for_any_stream(self) -> Self:
        validated(Settings, self.controls)
        return self


class FollowedFile(Controlled):
    """A CSV or JSON Lines file, read as it grows and through rotation."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Literal["file"]
    path: Path
    target: str
    features: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    prediction: str | None = None
    key: str | None = None
    time: str | None = None
    model_version: str | None = None
    missing: tuple[str, ...] = ()
    spelling: dict[Literal["encoding", "separator", "decimal", "date_format"], str] = Field({})

    def open(self, name: str, settings: FleetSettings) -> "Source":
        from online.sources.files.options import Roles, Spelling
        from online.sources.files.source import FileSource

        roles = Roles(
            **self.model_dump(
                exclude={"kind", "path", "time", "missing", "spelling", *Controlled.model_fields}
            ),
            time=[self.time] if self.time else [],
            categorical=[str(column) for column in settings.categorical],
            crossed=[str(column) for columns in settings.interactions for column in columns],
        )
        spelling = Spelling(**self.model_dump()["spelling"], missing=self.missing)
        return FileSource(self.path, roles, spelling, follow=True, resumable=True)


class Prometheus(PrometheusSettings, Controlled):
    """The series of a query. Their keys begin with the source's name."""

    kind: Literal["prometheus"]

    def open(self, name: str, settings: FleetSettings) -> "Source":
        from online.sources.prometheus.source import PrometheusSource

        return PrometheusSource(self, name=name, patient=True)


class Kafka(KafkaSettings, Controlled):
    """JSON events from a topic."""

    kind: Literal["kafka"]

    def open(self, name: str, settings: FleetSettings) -> "Source":
        from online.sources.kafka.source import KafkaSource

        return KafkaSource(self, name=name, patient=True)


SourceSettings: TypeAlias = Annotated[FollowedFile | Prometheus | Kafka, Field(discriminator="kind")]
_KINDS: dict[str, type[BaseModel]] = {"file": FollowedFile, "prometheus": Prometheus, "kafka": Kafka}


def checked_sources(sources: Any) -> dict[str, BaseModel]:
    """They are checked apart from other settings, whose errors quote values, because they hold credentials."""
    if not isinstance(sources, dict) or not all(isinstance(values, dict) for values in sources.values()):
        raise ValueError("each source must be a table with a name, as in [sources.orders]")
    result = {}
    for name, values in sources.items():
        if (kind := _KINDS.get(str(values.get("kind")))) is None:
            raise ValueError(f"sources.{name}.kind must be one of {', '.join(_KINDS)}")
        result[name] = checked(kind, values, f"sources.{name}.")
    return result
