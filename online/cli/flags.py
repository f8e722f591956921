"""Groups of options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer

from online.tracking.settings import FleetSettings, validated

if TYPE_CHECKING:
    from online.sources.files.options import Roles, Spelling

# These concern late labels, or need a configuration file.
NOT_FLAGS = ("overrides", "max_pending", "label_timeout")
_ALERT_FLAGS = {"timezone", "direction", "min_change", "min_share", "false_alert_every", "pages_per_week"}
_LISTS = {"categorical": "A,B", "interactions": "A*B,C*D"}


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each field of a command's dataclass parameters into an option, under the class's `heading`."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for field in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]
    for group in groups.values():
        for field in dataclasses.fields(group):
            heading = "Alerts" if field.name in _ALERT_FLAGS else group.heading
            get_args(field.type)[1].rich_help_panel = heading

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def flattened(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**values)

    flattened.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    flattened.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return flattened


def refuse(values: dict[str, Any], needed: str) -> None:
    """Options that would have no effect are refused, so that nobody counts on them."""
    for name, value in values.items():
        if value is not None and value is not False:
            raise ValueError(f"--{name.replace('_', '-')} needs {needed}.")


def names_in(values: list[str] | None) -> list[str]:
    """The names in a repeatable option, each use of which may list several."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


@dataclass
class ColumnFlags:
    heading = "Columns"

    target: Annotated[str | None, option("COL", "The column to predict.")] = None
    features: Annotated[
        list[str] | None,
        option("A,B", "Use only these columns, or none with ''. By default all that can be."),
    ] = None
    exclude: Annotated[list[str] | None, option("A,B", "Leave these columns out.")] = None
    prediction: Annotated[
        list[str] | None,
        option(
            "COL", "Watch your own model, whose predictions these are. Repeat it to compare shadow models."
        ),
    ] = None
    model_version: Annotated[str | None, option("COL", "The version of the watched model.")] = None
    key: Annotated[str | None, option("COL", "Keep one stream for each value of this column.")] = None
    time: Annotated[
        list[str] | None,
        option(
            "COL[,COL]", "The time: one column, date,hour or year,month,day,hour. By default the only dates."
        ),
    ] = None

    def members(self) -> dict[str, Any]:
        """The same, as the settings of a source whose events are JSON objects."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        given |= {name: names_in(given[name]) for name in ("features", "exclude", "time") if name in given}
        for name in given.keys() & {"time", "prediction"}:
            if len(given[name]) != 1:
                raise ValueError(f"For Kafka, --{name} names one member.")
            given[name] = given[name][0]
        return given

    def roles(self, settings: FleetSettings | None = None) -> "Roles":
        from online.sources.files.options import Roles

        if self.features is not None and self.exclude:
            raise ValueError("Pass --features or --exclude, not both.")
        prediction, *shadows = dict.fromkeys(self.prediction or [""])
        settings = settings or validated(FleetSettings, {})
        return Roles(
            target=self.target or "",
            features=None if self.features is None else names_in(self.features),
            exclude=names_in(self.exclude),
            prediction=prediction or None,
            shadows=shadows,
            key=self.key,
            time=names_in(self.time),
            model_version=self.model_version,
            categorical=[str(name) for name in settings.categorical],
            crossed=[str(name) for names in settings.interactions for name in names],
        )


@dataclass
class SpellingFlags:
    heading = "The file's spelling, where it is not found by itself"

    missing: Annotated[
        list[str] | None, option("VALUE", "A cell that means no value, such as -200. Repeatable.")
    ] = None
    separator: Annotated[str | None, option("CHAR", "Between cells: a character, tab or space.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, option("point|comma", "The decimal mark.")] = None
    date_format: Annotated[
        str | None,
        option("FORMAT", "day-first, month-first, unix, spreadsheet, or a pattern such as %d/%m/%Y."),
    ] = None
    header_line: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The line of the header, or 0 if there is none.")
    ] = None
    encoding: Annotated[str | None, option("NAME", "Such as cp1252 or utf-16. By default UTF-8.")] = None

    def spelling(self) -> "Spelling":
        from online.sources.files.options import Spelling

        named = {"tab": "\t", "\\t": "\t", "space": " "}
        return Spelling(
            encoding=self.encoding or Spelling.encoding,
            separator=named.get(self.separator or "", self.separator),
            header_line=self.header_line,
            decimal={"point": ".", "comma": ",", None: None}[self.decimal],
            missing=[value.strip() for value in self.missing or ()],
            date_format=self.date_format,
        )


@dataclass
class ResultFlags:
    heading = "Results"

    json: Annotated[bool, typer.Option("--json", help="Print the reports and alerts as JSON.")] = False
    output: Annotated[
        Path | None,
        option("FILE", "Write each row's prediction, interval and loss: .csv, .tsv, .jsonl, .parquet or -."),
    ] = None
    report: Annotated[
        Path | None, option("FILE.html", "Write a page with the verdict and the charts when the run ends.")
    ] = None
    horizon: Annotated[
        str | None, option("N|TIME", "Forecast this many steps past the end, or this long, such as 24h.")
    ] = None
    forecast: Annotated[Path | None, option("FILE", "Write the forecasts, in any format of --output.")] = None
    fail_on_alert: Annotated[
        bool, typer.Option("--fail-on-alert", help="Exit with status 3 if an alert fired or is firing.")
    ] = False
    fail_on_page: Annotated[
        bool, typer.Option("--fail-on-page", help="The same, but only for an alert that would page.")
    ] = False
    metrics_port: Annotated[
        int | None,
        typer.Option(metavar="PORT", min=0, max=65535, help="Serve Prometheus metrics while running."),
    ] = None
    metrics_host: Annotated[str, option("HOST", "The address for metrics. By default loopback.")] = (
        "127.0.0.1"
    )


def _setting_flag(name: str) -> tuple[str, Any, None]:
    """An option for a setting. It takes text, which the settings then check as they do in Python."""
    field = FleetSettings.model_fields[name]
    help, flag = field.description or "", "--" + name.replace("_", "-")
    if isinstance(field.default, str | int | float):
        help += f" By default {field.default}."
    if bool in (field.annotation, *get_args(field.annotation)):
        return name, Annotated[bool | None, option("", help, f"{flag}/--no-{flag[2:]}")], None
    if name in _LISTS:
        return name, Annotated[list[str] | None, option(_LISTS[name], help)], None
    if name == "timezone":
        return name, Annotated[str | None, option("ZONE", help, flag)], None
    if name == "bounds":
        return name, Annotated[str | None, option("LOW,HIGH", help + " Either may be empty.")], None
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    return name, Annotated[str | None, option("|".join(choices) or "N", help, flag)], None


SettingFlags: Any = dataclasses.make_dataclass(
    "SettingFlags",
    [_setting_flag(name) for name in FleetSettings.model_fields if name not in NOT_FLAGS],
    namespace={"heading": "Other settings"},
)


def settings_in(flags: Any) -> dict[str, Any]:
    """The settings that were given, as Python would give them."""
    given = {name: value for name, value in vars(flags).items() if value is not None}
    given |= {name: names_in(given[name]) for name in _LISTS if name in given}
    if "bounds" in given:
        ends = [end.strip().lower() for end in given["bounds"].replace(":", ",").split(",")]
        if len(ends) != 2:
            raise ValueError("--bounds takes LOW,HIGH, such as 0,100, or 0, for no upper bound.")
        given["bounds"] = [None if end in ("", "none", "inf", "-inf") else end for end in ends]
    # A resumed run may repeat --memory and leave --model to the saved state, which checks them together.
    settings = validated(FleetSettings, {"model": "regression"} | given)
    return {name: getattr(settings, name) for name in given}
