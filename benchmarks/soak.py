"""The service at full load, with scrapes going: memory and disk over time, and latency.

Run `python -m benchmarks.soak --minutes 10`. It reads memory from /metrics, which has it on Linux.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from benchmarks.http import BATCH_LINES, CONNECTIONS, Traffic, check_learnt, ours

SCRAPE_SECONDS = 5
PRINTED_ROWS = 12


def soak(minutes: float, streams: int, batch_connections: int) -> None:
    seconds = round(60 * minutes)
    with tempfile.TemporaryDirectory() as name, ours(Path(name)) as service, ThreadPoolExecutor() as pool:
        mix = {"One event": (1, CONNECTIONS), "Batches": (BATCH_LINES, batch_connections)}
        traffic = {kind: (Traffic(Path(name), lines, streams), n) for kind, (lines, n) in mix.items() if n}
        jobs = {kind: pool.submit(each.send, service, seconds, n) for kind, (each, n) in traffic.items()}
        started, scrapes = time.monotonic(), []
        print("seconds       events  memory MB  database MB  checkpoints")
        while wait(jobs.values(), SCRAPE_SECONDS).not_done:
            before = time.monotonic()
            metrics = service.metrics()
            scrapes.append(time.monotonic() - before)
            if len(scrapes) % max(seconds // SCRAPE_SECONDS // PRINTED_ROWS, 1) == 0:
                print(
                    f"{before - started:7.0f} {metrics['online_fleet_events_total']:12,.0f}"
                    f" {metrics['process_resident_memory_bytes'] / 1e6:10,.0f}"
                    f" {metrics['online_storage_bytes'] / 1e6:12,.0f}"
                    f" {metrics['online_storage_checkpoints_total']:12,.0f}",
                    flush=True,
                )
        loads = {kind: job.result() for kind, job in jobs.items()}
        check_learnt(service, list(loads.values()))
    for kind, load in loads.items():
        print(
            f"{kind}: {load.events_per_second:,.0f} events/s, p50 {load.p50_ms:.1f} ms, p99 {load.p99_ms:.1f} ms"
        )
    print(f"{len(scrapes)} scrapes of {streams:,} streams; the slowest took {max(scrapes, default=0):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--batch-connections", type=int, default=1, help="beside 64 of single events")
    soak(**vars(parser.parse_args()))
