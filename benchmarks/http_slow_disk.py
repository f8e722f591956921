"""`online`, on a disk whose flush is slow: `python -m benchmarks.http_slow_disk MILLISECONDS serve ...`."""

import sys
import time

from online.cli import main
from online.storage.database import Database


def delayed(commit, seconds: float):
    def slow_commit(*arguments):
        result = commit(*arguments)
        time.sleep(seconds)
        return result

    return slow_commit


if __name__ == "__main__":
    delay = float(sys.argv.pop(1)) / 1000
    for name in ("append", "write", "delete"):
        setattr(Database, name, delayed(getattr(Database, name), delay))
    main()
