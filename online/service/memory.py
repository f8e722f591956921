"""How much of this machine's memory the streams may take by default."""

import re
from contextlib import suppress
from pathlib import Path

# Where Linux states a limit, and the bytes for streams in each of its units. A checkpoint may copy every stream,
# so they get half. Libraries reserve much address space that they never use, so of that they get a quarter.
_LIMITS = {
    "proc/meminfo": (r"MemTotal:\s+(\d+)", 1024 / 2),
    "sys/fs/cgroup/memory.max": (r"(\d+)", 1 / 2),
    "sys/fs/cgroup/memory/memory.limit_in_bytes": (r"(\d+)", 1 / 2),
    "proc/self/limits": (r"Max address space\s+(\d+)", 1 / 4),
}


def affordable(wanted: int, root: Path = Path("/")) -> int:
    """A logged request that exhausted the memory would do so again at every restart, so it must be refused."""
    for name, (pattern, share) in _LIMITS.items():
        with suppress(OSError):
            if found := re.search(pattern, (root / name).read_text()):
                wanted = min(wanted, int(int(found[1]) * share))
    return wanted
