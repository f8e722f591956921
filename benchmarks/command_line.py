"""The whole `online` process: 5 million CSV rows against Vowpal Wabbit on the same rows, and start-up.

python -m benchmarks.command_line [--rows N] [--repeats N]
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

FEATURES = 8
ONLINE = [sys.executable, "-m", "online"]
# Vowpal Wabbit's wheel has no program of its own. This is what `python -m vowpalwabbit` does: it runs the
# C++ driver, which parses in one thread and learns in another.
VW = [sys.executable, "-m", "vowpalwabbit"]


def write_rows(folder, rows):
    """The same rows as CSV and in Vowpal Wabbit's text format, and the first 10,000 as CSV."""
    import numpy as np
    import polars as pl

    random, names = np.random.default_rng(0), [f"x{index}" for index in range(FEATURES)]
    weights = random.normal(size=FEATURES)
    with (folder / "rows.csv").open("wb") as csv, (folder / "rows.vw").open("wb") as vw:
        for start in range(0, rows, 250_000):
            x = random.normal(size=(min(250_000, rows - start), FEATURES))
            y = x @ weights + random.normal(size=len(x))
            frame = pl.DataFrame(x.round(6), schema=names).with_columns(y=y.round(6))
            frame.write_csv(csv, include_header=start == 0)
            line = pl.format("{} |" + "".join(f" {name}:{{}}" for name in names), "y", *names)
            frame.select(line).write_csv(vw, include_header=False, quote_style="never")
            if start == 0:
                frame.head(10_000).write_csv(folder / "small.csv")


def measure(command):
    """Seconds on the clock, seconds of CPU, peak memory in MB, and what it printed."""
    with TemporaryFile("w+") as printed:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=printed, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        printed.seek(0)
        text = printed.read()
    if status:
        raise RuntimeError(f"{command} failed:\n{text}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return seconds, usage.ru_utime + usage.ru_stime, megabytes, text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", type=Path, help="only write the rows to this folder")
    options = parser.parse_args()
    if options.write:
        return write_rows(options.write, options.rows)

    with TemporaryDirectory() as folder:
        # Both sides start from cached bytecode, as they do after `pip install`.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{folder}/bytecode"
        # In another process, since a child's peak memory starts from its parent's.
        measure([sys.executable, "-m", __spec__.name, "--rows", str(options.rows), "--write", folder])
        commands = {
            "online --help": [*ONLINE, "--help"],
            "online run --help": [*ONLINE, "run", "--help"],
            "online run, 10,000 rows": [*ONLINE, "run", f"{folder}/small.csv", "--target", "y"],
            "importing river": [sys.executable, "-c", "import river.linear_model, river.drift"],
            "online run": [*ONLINE, "run", f"{folder}/rows.csv", "--target", "y", "--json"],
            "Vowpal Wabbit": [*VW, "--data", f"{folder}/rows.vw", "--progress", "1000000000"],
        }
        os.environ["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
        first = measure(commands["online run, 10,000 rows"])[0]
        measure([*VW, "--version"])
        measure(commands["importing river"])
        rounds = [
            {name: measure(command) for name, command in commands.items()} for _ in range(options.repeats)
        ]
    best = {name: min(round[name] for round in rounds) for name in commands}

    report = json.loads(best["online run"][3].splitlines()[-1])["streams"]["y"]
    if (
        report["events"] != options.rows
        or f"number of examples = {options.rows}" not in best["Vowpal Wabbit"][3]
    ):
        raise RuntimeError("not every row was learnt")
    print(
        f"{options.rows:,} rows, {FEATURES} features, {os.cpu_count()} cores, the best of {options.repeats} runs"
    )
    print(f"{'':<28}{'seconds':>9}{'CPU seconds':>13}{'peak MB':>9}")
    for name, (seconds, cpu, megabytes, _) in best.items():
        print(f"{name:<28}{seconds:>9.2f}{cpu:>13.2f}{megabytes:>9.0f}")
    print(f"The first run, which compiles: {first:.1f} s (target 30 s)")
    start = best["online run, 10,000 rows"][0] / best["importing river"][0]
    print(
        f"10,000 rows against importing river's linear_model and drift: {start:.2f}× the time (target at most 1×)"
    )
    ours, theirs = best["online run"], best["Vowpal Wabbit"]
    print(
        f"Speed against Vowpal Wabbit: {theirs[0] / ours[0]:.2f}× (target 2×); {theirs[1] / ours[1]:.2f}× in CPU time"
    )


if __name__ == "__main__":
    main()
