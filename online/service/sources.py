"""The kinds of live source that the configuration can name."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from online.tracking.settings import FleetSettings

if TYPE_CHECKING:
    from online.sources.base import Source


class FollowedFile(BaseModel):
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
    spelling: dict[Literal["encoding", "separator", "decimal", "date_format"], str] = Field({})

    def open(self, settings: FleetSettings) -> "Source":
        from online.sources.files import FileSource
        from online.sources.options import Roles, Spelling

        roles = Roles(
            **self.model_dump(exclude={"kind", "path", "time", "spelling"}),
            time=[self.time] if self.time else [],
            categorical=[str(name) for name in settings.categorical],
        )
        spelling = Spelling(**self.model_dump()["spelling"])
        return FileSource(self.path, roles, spelling, follow=True, resumable=True)


# A kind of source is a model with its own `kind` and an `open`.
SourceSettings: TypeAlias = FollowedFile
