"""The service's settings: flags, then the environment, then a TOML file."""

import ipaddress
import os
import re
import tomllib
from math import inf
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from online.export.collector import MAX_ALERTS, MAX_STREAMS
from online.service.memory import affordable
from online.service.sources import SourceSettings, checked_sources
from online.storage.store import CHECKPOINT_BYTES
from online.tracking.settings import FleetSettings, validated

PREFIX = "ONLINE_"
# Those of the client and the command line, and what Kubernetes sets for Services named online or online-*.
_NOT_SETTINGS = re.compile(r"url|traceback|(\w+_)?service_(host|port)\w*|(\w+_)?port_\d+_\w+")
_LINK = re.compile(r"(tcp|udp|sctp)://\S+")  # Kubernetes' value for ONLINE_PORT, or ONLINE_STORE_PORT


class ServerSettings(BaseModel):
    """What the service adds to a fleet's settings."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str = Field("127.0.0.1", description="The address to listen on. Any but loopback needs a token.")
    port: int = Field(8000, ge=0, le=65535, description="With 0, a free port, which the log names.")
    state: Path = Field(Path("online-state"), description="The folder of the database.")
    start_from: Path | None = Field(
        None, description="A saved Fleet, such as a backfill, with which an unused state begins."
    )
    token: SecretStr | None = Field(None, description="The bearer token for all routes but the probes.")
    allowed_hosts: tuple[str, ...] = Field(
        (), description="Names under which a proxy offers the service, with any port but the scheme's own."
    )
    fsync: bool = Field(True, description="Flush each commit to the disk, so that it survives power loss.")
    id_window: int = Field(1_000_000, ge=1, description="How many of the latest event ids are remembered.")
    max_body_bytes: int = Field(
        16 << 20, ge=1024, le=128 << 20, description="The largest body of /v1/events."
    )
    checkpoint_bytes: int = Field(
        CHECKPOINT_BYTES, ge=1024, description="The least log, in bytes, that leads to a checkpoint."
    )
    max_exported_streams: int = Field(
        MAX_STREAMS, ge=0, description="So many streams, worst first, get all their series in /metrics."
    )
    max_exported_alerts: int = Field(
        MAX_ALERTS, ge=0, description="So many alerting streams get their alert series."
    )
    sources: dict[str, SourceSettings] = Field({}, description="Live sources, by a name of your choice.")

    @model_validator(mode="after")
    def _guard_the_network(self) -> Self:
        if self.token is not None and not self.token.get_secret_value().strip():
            raise ValueError("the token is blank")
        if not self.token and not is_loopback(self.host):
            raise ValueError(f"listening on {self.host!r} needs a token; set ONLINE_TOKEN")
        return self


class ServiceSettings(ServerSettings, FleetSettings):
    max_bytes: int = Field(
        default_factory=lambda: affordable(FleetSettings.model_fields["max_bytes"].default), ge=1
    )

    def for_fleet(self) -> FleetSettings:
        return FleetSettings(**self.model_dump(include=set(FleetSettings.model_fields)))


class _Environment(BaseSettings, ServiceSettings):
    """Tells pydantic-settings which variables hold JSON."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_settings(config: Path | None = None, **flags: Any) -> ServiceSettings:
    """A flag that is None was not given."""
    try:
        values = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise ValueError(f"{config} is not valid TOML: {error}") from None
    values |= _from_environment()
    if not isinstance(values.get("token", ""), str):  # pydantic's error would quote it
        raise ValueError("the token must be text, in quotes")
    values |= {name: value for name, value in flags.items() if value is not None}
    values["sources"] = checked_sources(values.get("sources", {}))
    return validated(ServiceSettings, _with_open_bounds(values))


def _from_environment() -> dict[str, Any]:
    links = set()
    for variable, value in os.environ.items():
        name = variable.removeprefix(PREFIX).lower()
        if not variable.startswith(PREFIX):
            continue
        if name.endswith("port") and _LINK.fullmatch(value):
            links.add(name)
        elif name not in ServiceSettings.model_fields and not _NOT_SETTINGS.fullmatch(name):
            raise ValueError(f"unknown setting {variable} in the environment")
    try:
        return {name: value for name, value in EnvSettingsSource(_Environment)().items() if name not in links}
    except SettingsError as error:
        raise ValueError(
            f'{error}: in the environment, a list or a table is JSON, such as ["a", "b"]'
        ) from None


def _with_open_bounds(values: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null, so there an open end of `bounds` is inf or -inf."""
    opened = {name: _with_open_bounds(v) if isinstance(v, dict) else v for name, v in values.items()}
    if isinstance(bounds := values.get("bounds"), list):
        opened["bounds"] = [None if end in (-inf, inf) else end for end in bounds]
    return opened
