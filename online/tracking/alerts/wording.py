"""An alert in words: its numbers as on the user's graph, its times on the user's clock."""

from datetime import datetime, tzinfo
from math import floor, isfinite, log10

from online.tracking.alerts.model import Alert

_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def figure(value: float, digits: int = 3) -> str:
    if not (isfinite(value) and 1e-4 <= abs(value) < 1e15):
        return f"{value + 0.0:.{digits}g}"
    decimals = max(digits - 1 - floor(log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def figures(first: float, second: float) -> tuple[str, str]:
    """Two numbers, with enough digits to show how they differ."""
    size, gap = max(abs(first), abs(second)), abs(first - second)
    digits = min(max(floor(log10(size)) - floor(log10(gap)) + 2, 3), 17) if gap and isfinite(gap) else 3
    return figure(first, digits), figure(second, digits)


def duration(seconds: float) -> str:
    """In its two largest units, such as "2 h 5 min"."""
    left, parts = round(seconds), list[str]()
    for size, name in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count} {name}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"


def moment(time: datetime, zone: tzinfo | None = None) -> str:
    time = time.astimezone(zone or time.tzinfo)
    return f"{time:%Y-%m-%d %H:%M}{f':{time.second:02}' if time.second else ''} {time.tzname()}"


def headline(alert: Alert) -> str:
    """What happened to a predicted stream, or a spike in any."""
    if alert.observed is None or alert.expected is None or alert.direction is None:
        return ""
    observed, expected = figures(alert.observed, alert.expected)
    if alert.kind == "noise":
        return f"The stream grew noisier: its typical deviation rose from {expected} to {observed}."
    if alert.kind == "spike":
        verb = "leapt" if alert.direction == "up" else "dipped"
        return f"The value {verb} to {observed}, where {expected} was expected."
    return f"The value went {alert.direction} to {observed}, where {expected} was expected."


def _ending(alert: Alert) -> str:
    after, end = "", alert.back_time or alert.end_time
    if alert.timed and alert.began_time and end and end > alert.began_time:
        after = f" after {duration((end - alert.began_time).total_seconds())}"
    if alert.kind == "spike" and alert.outcome != "ignored":
        return "It went on, and has an alert of its own." if alert.outcome == "worsened" else ""
    level = f" at {figures(*alert.levels)[1]}" if alert.levels and alert.direction else ""
    return {
        None: "",
        "recovered": f"It recovered{after}.",
        "settled": f"It settled{level}{after}, and that is the new normal.",
        "explained": "A correction has since begun to help.",
        "replaced": "A new model version took over.",
        "worsened": f"It got worse{after}, and a new alert follows it.",
        "ignored": "It fell in a period that is ignored.",
    }[alert.outcome]


def message(alert: Alert, opening: str, zone: tzinfo | None) -> str:
    began = ""
    if alert.timed and alert.began_time:
        began = f"It {'came' if alert.kind == 'spike' else 'began'} at {moment(alert.began_time, zone)}."
    return " ".join(part for part in (opening, alert.cause, began, _ending(alert)) if part)
