"""The state format: a ZIP archive of a JSON header and an array of words. It holds data only, never code."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from typing import IO, Any

import numpy as np

from online.kernels.compiler.records import Words, aligned_copy

FORMAT_VERSION = 2
_HEADER, _WORDS, _ATTACHMENTS = "header.json", "words.f64", "attachments.bin"


class StateError(ValueError):
    """Saved state that cannot be used. The file is left as it was."""


class DamageError(StateError):
    """A part of the state is lost, or is not what was written."""


def write(
    file: IO[bytes], header: dict[str, Any], records: list[Words], attachments: Mapping[str, bytes] = {}
) -> None:
    header = {"format": "online-state", "version": FORMAT_VERSION, **header, "words": list(map(len, records))}
    header["attachments"] = {name: len(data) for name, data in attachments.items()}
    with zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal states give equal bytes.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, default=_plain))
        with archive.open(zipfile.ZipInfo(_WORDS), "w", force_zip64=True) as stream:
            for words in records:
                stream.write(words.astype("<f8", copy=False).data.cast("B"))
        if attachments:
            archive.writestr(zipfile.ZipInfo(_ATTACHMENTS), b"".join(attachments.values()))


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError(f"state holds JSON values only, not {type(value).__name__}: {value!r:.60}")
    return value.item()


def read(file: IO[bytes], name: str) -> tuple[dict[str, Any], list[Words]]:
    """The header, with the bytes of its `attachments` in place of their lengths, and the records."""
    try:
        with zipfile.ZipFile(file) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it was repacked")  # a compressed member could unpack to any size
            header = json.loads(archive.read(_HEADER))
            if header["version"] > FORMAT_VERSION:
                raise StateError(
                    f"{name} has state format {header['version']}, and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade online"
                )
            if 8 * sum(header["words"]) != archive.getinfo(_WORDS).file_size:
                raise ValueError("its size is not the one in its header")
            sizes = header.get("attachments") or {}
            attached = io.BytesIO(archive.read(_ATTACHMENTS) if sizes else b"")
            header["attachments"] = {name: attached.read(size) for name, size in dict(sizes).items()}
            with archive.open(_WORDS) as stream:
                return header, list(_records(stream, header["words"]))
    except StateError:
        raise
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, EOFError, OSError, RuntimeError) as error:
        raise StateError(f"{name} is truncated, damaged or not a state file: {error}") from error


def _records(stream: IO[bytes], counts: list[int]) -> Iterable[Words]:
    for count in counts:
        yield aligned_copy(np.frombuffer(stream.read(8 * count), "<f8"))
