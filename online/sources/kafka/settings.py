"""The settings of a Kafka source, the same in a kafka:// URL and in TOML."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from online.sources.base import SourceError

Topic = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]
_URL_SETTINGS = ("output", "alerts", "group", "partitions", "start", "stream")
_SECRET_PROPERTIES = re.compile(r"password|secret|passphrase|\.pem$|oauthbearer\.config|jaas")


def _listed(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


def _flattened(value: Any, prefix: str = "") -> Any:
    """TOML reads an unquoted `sasl.username = ...` as a table within a table."""
    if not isinstance(value, Mapping):
        return value
    flat: dict[str, Any] = {}
    for name, member in value.items():
        if isinstance(member, Mapping):
            flat |= _flattened(member, f"{prefix}{name}.")
        else:
            flat[prefix + name] = str(member).lower() if isinstance(member, int) else member
    return flat


class KafkaSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    brokers: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]
    topic: Topic
    partitions: Annotated[list[Annotated[int, Field(ge=0)]] | None, BeforeValidator(_listed)] = Field(
        None, description="By default all, those added later too."
    )
    start: Literal["earliest", "latest"] = Field("earliest", description="Where a new state begins.")
    group: str | None = Field(None, description="Saved offsets are also committed here, for lag dashboards.")
    output: Topic | None = Field(None, description="The topic for predictions and alerts.")
    alerts: Topic | None = Field(None, description="A topic of their own for alerts.")
    stream: str | None = Field(None, description="Put all events into one stream of this name.")
    properties: Annotated[dict[str, SecretStr], BeforeValidator(_flattened)] = Field(
        {}, description="librdkafka's, such as security.protocol."
    )
    properties_file: Path | None = Field(None, description="A file of name=value lines with more of them.")

    target: str = "y"
    key: str | None = None
    prediction: str | None = None
    time: str | None = None
    model_version: str | None = None
    features: Annotated[list[str] | None, BeforeValidator(_listed)] = None
    exclude: Annotated[list[str], BeforeValidator(_listed)] = []

    def client_properties(self) -> dict[str, str]:
        if any("@" in broker for broker in self.brokers):
            raise SourceError("A broker is host:port. Kafka's credentials go into its properties.")
        found = _read_properties(self.properties_file) if self.properties_file else {}
        found |= {name: value.get_secret_value() for name, value in self.properties.items()}
        return found | {"bootstrap.servers": ",".join(self.brokers)}


def secrets_in(properties: Mapping[str, str]) -> list[str]:
    return [value for name, value in properties.items() if _SECRET_PROPERTIES.search(name)]


def _read_properties(path: Path) -> dict[str, str]:
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise SourceError(
            f"The Kafka properties in {str(path)!r} cannot be read: {error.strerror}."
        ) from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if found := re.fullmatch(r"([\w.]+)\s*=\s*(.*)", line):
            properties[found[1]] = found[2]
        elif line and line[0] not in "#!":
            raise SourceError(f"Line {number} of {str(path)!r} is not name=value.")
    return properties


def settings_in(url: str) -> dict[str, Any]:
    """From kafka://host:9092,host2:9092/topic?output=predictions. No message quotes a value."""
    if "@" in url:
        raise SourceError("A kafka:// URL takes no credentials. Put them into a file for --kafka-config.")
    parts = re.fullmatch(r"kafka://([^/?]+)/([^/?]+)/?(?:\?(.*))?", url)
    if not parts:
        raise SourceError("A Kafka URL must look like kafka://host:9092/topic.")
    options = dict(parse_qsl(parts[3] or "", keep_blank_values=True))
    if unknown := options.keys() - set(_URL_SETTINGS):
        raise SourceError(f"A kafka:// URL takes {', '.join(_URL_SETTINGS)}, but not {min(unknown)[:40]!r}.")
    return {"brokers": parts[1], "topic": unquote(parts[2]), **options}
