"""How a part of a record, whose meaning has changed, is made from older state."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from online.kernels.compiler.placement import Layout
from online.kernels.compiler.records import Record, Size, Words, find, leaves

Convert = TypeVar("Convert", bound=Callable[[Any, "Old"], None])


class Old:
    """A saved record. `old["alarm.episode.kind"]` is a number or an array, by its name at the time."""

    def __init__(
        self, words: Words, layout: Layout, sizes: Mapping[str, int], settings: Any, extras: dict[str, Any]
    ) -> None:
        self.words, self.layout, self.sizes = words, layout, sizes
        self.settings = settings  # the stream's; None for a waiting prediction
        self.extras = extras  # what is saved beside the record, such as "alerts"; an upgrade may change it

    def __contains__(self, name: str) -> bool:
        return name in self.layout.places

    def __getitem__(self, name: str) -> Any:
        values = self.layout.places[name].of(self.words)
        return values if values.ndim else values.item()

    def fill(self, part: Record, path: str) -> None:
        """Copy by name a part that has moved, from where it was, such as "alarm.corrections."."""
        for name, _, field, _ in leaves(cast(Any, type(part))):
            if path + name not in self or type(field.range) is Size:
                continue
            inner, _, last = name.rpartition(".")
            owner, values = find(part, inner), self[path + name]
            if owner is None:
                continue
            if field.shape:
                target = getattr(owner, last)
                shared = tuple(map(slice, map(min, target.shape, values.shape)))
                target[shared] = values[shared]
            else:
                setattr(owner, last, values)


class Upgrade(NamedTuple):
    version: int
    convert: Callable[[Any, Old], None]
    sizes: Callable[[Old], Mapping[str, int]] | None


UPGRADES: defaultdict[type[Record], list[Upgrade]] = defaultdict(list)


def upgrade(
    part: type[Record], version: int, sizes: Callable[[Old], Mapping[str, int]] | None = None
) -> Callable[[Convert], Convert]:
    """Give a part a new version. A part with no upgrade, or that a state lacks, has version 0.

    When state with a lower version is loaded, `sizes` may choose the record's sizes, and the fields are
    copied by name. Then the decorated function gets the new part and the old record, to mend what differs.
    """

    def register(convert: Convert) -> Convert:
        UPGRADES[part].append(Upgrade(version, convert, sizes))
        return convert

    return register
