"""The options of `online run` for Prometheus and Kafka."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from online.cli.flags import ColumnFlags, option, refuse
from online.sources.live_settings import checked

if TYPE_CHECKING:
    from online.sources.base import Source

TOKEN_VARIABLE = "PROMETHEUS_TOKEN"


@dataclass
class PrometheusFlags:
    prometheus: Annotated[
        str | None, option("URL", f"Read from this Prometheus. A bearer token goes in ${TOKEN_VARIABLE}.")
    ] = None
    query: Annotated[str | None, option("PROMQL", "Each series that it returns becomes a stream.")] = None
    feature_query: Annotated[
        list[str] | None, option("NAME=PROMQL", "A feature, joined on shared labels. Repeatable.")
    ] = None
    prediction_query: Annotated[
        str | None, option("PROMQL", "Watch a model whose predictions these are.")
    ] = None
    step: Annotated[str | None, option("TIME", "Between a series' events. By default 1m.")] = None
    backfill: Annotated[str | None, option("TIME", "History to learn from first. By default 28d.")] = None
    delay: Annotated[str | None, option("TIME", "The wait for late samples. By default 30s.")] = None
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Learn answers that lack a store's data.")
    ] = False
    token_file: Annotated[Path | None, option("FILE", "Holds a bearer token for Prometheus.")] = None
    header: Annotated[list[str] | None, option("NAME:VALUE", "For Prometheus, such as X-Scope-OrgID:a.")] = (
        None
    )
    ca_file: Annotated[Path | None, option("FILE", "Certificates by which to trust Prometheus.")] = None
    cert_file: Annotated[
        Path | None, option("FILE", "A client certificate for Prometheus, with its key.")
    ] = None

    def open(self, once: bool) -> "Source":
        from online.sources.prometheus.settings import PrometheusSettings
        from online.sources.prometheus.source import PrometheusSource

        if not self.query:
            raise ValueError(
                "--prometheus needs a --query, such as 'sum by (job) (rate(http_requests_total[5m]))'."
            )
        plain = "query", "step", "backfill", "delay", "allow_partial", "token_file", "ca_file", "cert_file"
        values: dict[str, Any] = {name: value for name in plain if (value := getattr(self, name)) is not None}
        values |= {
            "url": self.prometheus,
            "prediction": self.prediction_query,
            "features": _pairs(self.feature_query, "=", "--feature-query takes NAME=PROMQL"),
            "headers": _pairs(self.header, ":", "--header takes NAME:VALUE"),
            "token": os.environ.get(TOKEN_VARIABLE) or None,
        }
        return PrometheusSource(checked(PrometheusSettings, values), once=once)


@dataclass
class LiveFlags(PrometheusFlags):
    heading = "Prometheus and Kafka"

    kafka_config: Annotated[
        Path | None, option("FILE", "librdkafka's properties, such as credentials, as name=value lines.")
    ] = None
    once: Annotated[bool, typer.Option("--once", help="Stop at the present of Prometheus or Kafka.")] = False

    def source(self, file: str | None, columns: ColumnFlags) -> "Source | None":
        """None if the input is a file."""
        if self.prometheus:
            if file or columns != ColumnFlags():
                raise ValueError(
                    "--prometheus takes no file and no columns. Use --query, --feature-query and --prediction-query."
                )
            refuse({"kafka_config": self.kafka_config}, "a kafka:// URL")
            return self.open(self.once)
        refuse({name: getattr(self, name) for name in vars(PrometheusFlags())}, "--prometheus URL")
        if file and file.startswith("kafka://"):
            return self._open_kafka(file, columns)
        refuse({"kafka_config": self.kafka_config, "once": self.once}, "--prometheus or a kafka:// URL")
        return None

    def _open_kafka(self, url: str, columns: ColumnFlags) -> "Source":
        from online.sources.kafka.settings import KafkaSettings, settings_in
        from online.sources.kafka.source import KafkaSource

        values = columns.members()
        values |= settings_in(url) | {"properties_file": self.kafka_config}
        return KafkaSource(checked(KafkaSettings, values), once=self.once)


def _pairs(values: list[str] | None, mark: str, usage: str) -> dict[str, str]:
    pairs = {}
    for text in values or ():
        name, _, value = map(str.strip, text.partition(mark))
        if not value or not name.replace("-", "_").isidentifier() or name in pairs:
            raise ValueError(f"{usage}, and each name once.")
        pairs[name] = value
    return pairs
