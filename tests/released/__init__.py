import re
from pathlib import Path

_, *_parts = re.split(
    r"^=== (.+)\n", (Path(__file__).parent / "manual-0.1.0.txt").read_text("utf-8"), flags=re.M
)
PROGRAMS = dict(zip(_parts[::2], _parts[1::2], strict=True))  # by page
