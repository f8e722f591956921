"""The settings of a Prometheus source, the same as flags and in TOML."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31536000}
_PART = r"(\d+(?:\.\d+)?)(ms|[smhdwy])"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or re.fullmatch(r"[\d.]+", value):
        return value
    if not re.fullmatch(f"({_PART})+", value):
        raise ValueError("must be seconds, or a duration such as 30s, 1h30m or 7d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, value))


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=50 * _UNITS["y"])]
Query = Annotated[str, Field(min_length=1)]


class PrometheusSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    url: SecretStr = Field(description="The server, with user:password@ for basic authentication.")
    query: Query = Field(description="Each series that it returns becomes a stream.")
    features: dict[str, Query] = Field({}, description="Queries by feature name, joined on shared labels.")
    prediction: Query | None = Field(
        None, description="A query for your model's predictions, joined likewise."
    )
    step: Annotated[Duration, Field(ge=0.001)] = Field(60.0, description="The time between events.")
    backfill: Duration = Field(28 * 86400.0, description="How much history to learn from first.")
    delay: Duration = Field(30.0, description="How long to wait for late samples.")
    timeout: Annotated[Duration, Field(gt=0)] = Field(120.0, description="How long to wait for an answer.")
    allow_partial: bool = Field(
        False, description="Learn answers that lack a store's data, or carry a warning."
    )
    token: SecretStr | None = Field(None, description="A bearer token.")
    token_file: Path | None = Field(None, description="A file with one, read for each request.")
    headers: dict[str, SecretStr] = Field({}, description="Further headers, such as X-Scope-OrgID.")
    ca_file: Path | None = Field(None, description="Certificates to trust in place of the system's.")
    cert_file: Path | None = Field(None, description="A client certificate.")
    key_file: Path | None = Field(None, description="Its key, if that is in a file of its own.")

    @property
    def step_milliseconds(self) -> int:
        return round(self.step * 1000)
