"""Units that differ only in scale, as dashboards write them: ms and s, kb/s and Mb/s, MiB and GiB, 650 and 1.3 K."""

import re
from fractions import Fraction

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    "week": 604_800,
    "year": 31_556_900,
}
_LARGE = {"K": 1000} | {prefix: 1000**power for power, prefix in enumerate("kMGTPE", 1)}
_SMALL = {"c": Fraction(1, 100), "u": Fraction(1, 10**6)}
_SMALL |= {prefix: Fraction(1, 1000**power) for power, prefix in enumerate("mμn", 1)}
_BINARY = {"ki": 1024} | {prefix + "i": 1024**power for power, prefix in enumerate("KMGTPE", 1)}
# Only known units take a prefix, or mph would be a millionth of kph.
_PREFIXED: dict[str, tuple[str, Fraction | int]] = {
    prefix + base: (base, size)
    for bases, prefixes in (
        ("B b bit bps Bps p H", _LARGE | _BINARY),
        ("s g m L l W Wh V A Ah VA J Hz Pa Ω", _LARGE | _SMALL),
    )
    for base in bases.split()
    for prefix, size in prefixes.items()
}
_COUNTS = _LARGE | _BINARY | {"Mil": 10**6, "Bil": 10**9, "Tri": 10**12}


def measure_of(unit: str) -> tuple[str, Fraction]:
    """What a unit measures, and its size: "kb/s" is 1000 "b/s", and "$K" is 1000 "$"."""
    currency, count, rest = re.fullmatch(r"([^\w%°]?)(?:(\w+)(?: |$))?(.*)", unit).groups("")  # type: ignore[union-attr]
    if currency and count == "B":
        count = "Bil"
    if count in _COUNTS:
        return currency + rest, Fraction(_COUNTS[count])
    name, slash, per = unit.partition("/")
    if seconds := _SECONDS.get(name) or (len(name) > 3 and _SECONDS.get(name.removesuffix("s"))):
        return "s" + slash + per, Fraction(seconds)
    base, size = _PREFIXED.get(name, (name, 1))
    return base + slash + per, Fraction(size)


def factor(unit: str, into: str) -> float | None:
    """What turns a number in one unit into the other. A bare number is in the other, unless that only scales."""
    (measure, size), (wanted, wanted_size) = measure_of(unit), measure_of(into)
    return float(size / wanted_size) if measure == wanted else None if unit else 1.0
