"""The log and its checkpoints, in this process. A crash is a copy of the files, taken between two writes."""

import asyncio
import json
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from msgspec.structs import asdict

from online.service import commands
from online.state.archive import StateError
from online.storage import store as stores
from online.storage import upkeep
from online.storage.database import FILE_NAME, FORMAT_VERSION
from online.storage.ids import SEGMENT_IDS, RecentIds, digest_of
from online.storage.store import Store, WriteError
from online.tracking.settings import FleetSettings
from tests.service.harness import ndjson


def open_store(folder, checkpoint_bytes=4096, id_window=1000, **settings):
    options = {"id_window": id_window, "fsync": False, "checkpoint_bytes": checkpoint_bytes}
    return Store(folder, FleetSettings(**settings), commands.parse, **options)


def drive(store, entries, after=lambda: None):
    """Submit the entries one by one, then stop. Returns those that were logged."""
    logged = []

    async def main():
        running = asyncio.create_task(store.run())
        for entry in entries:
            with suppress(WriteError):
                with suppress(ValueError, TypeError):
                    await store.submit(entry, commands.parse(*entry))
                logged.append(entry)
            after()
        store.stop()
        await running

    asyncio.run(main())
    return logged


def whole(state):
    fleet = state.fleet
    streams = {
        key: (tracker.state.words.tobytes(), tracker.state.schema.columns, tracker.alerts, fleet.labels(key))
        for key, tracker in zip(fleet.roster.keys, fleet.roster.trackers, strict=True)
    }
    contents = asdict(fleet.contents())
    contents["labels"] = dict(zip(contents.pop("labelled"), contents["labels"], strict=True))
    return streams, contents, fleet.nbytes, set(state.ids.known), +state.counts


def recovered(folder, **settings):
    store = open_store(folder, **settings)
    store.close()
    return store.state


def mixed_entries(seed, count, keys=12):
    rng = random.Random(seed)

    def event():
        x = {"a": rng.gauss(0, 1), "city": rng.choice("pqrstu")}
        return {"x": x, "y": 3 * x["a"] + rng.gauss(0, 1) + 1e9 * (rng.random() < 0.002)}

    for number in range(count):
        key, draw = f"k{rng.randrange(keys)}", rng.random()
        if draw < 0.35:
            kind, body = "observe", event() | {"id": rng.randrange(count // 10 + 1)}
        elif draw < 0.6:
            kind, body = "predict", {"x": event()["x"], "id": number % 7}
        elif draw < 0.85:
            kind, body = "label", {"id": rng.randrange(7), "y": rng.random()}
        elif draw < 0.88:
            kind, body = "observe", {"x": {"a": "text where numbers were"}, "y": 1}
        elif draw < 0.91:
            kind, body = "labels", {"team": str(number)}
        elif draw < 0.93:
            kind, body = "remove", {}
        else:
            lines = [{"key": f"k{rng.randrange(keys)}", **event()} for _ in range(rng.choice([5, 250]))]
            yield "events", "", ndjson(lines).encode()
            continue
        yield kind, key, json.dumps(body).encode()


@pytest.fixture
def small_steps(monkeypatch):
    """A checkpoint then spans many commits, and streams change under it."""
    monkeypatch.setattr(upkeep, "STEP_BYTES", 1)
    monkeypatch.setattr(upkeep, "RETRY_SECONDS", 0)
    monkeypatch.setattr(upkeep.Upkeep, "_is_due", lambda self, state: self.log_bytes > 4096)


@pytest.mark.parametrize("settings", [{}, {"alpha": 1.5, "max_pending": 5, "max_streams": 10}])
def test_a_crash_before_any_write_recovers_every_bit(tmp_path, small_steps, settings):
    store, crashes = open_store(tmp_path / "live", **settings), []
    write = store._write

    async def crash_then_write(job):
        if len(crashes) < 60 and random.Random(store.commits).random() < 0.12:
            crashes.append(
                (shutil.copytree(tmp_path / "live", tmp_path / str(len(crashes))), whole(store.state))
            )
        return await write(job)

    store._write = crash_then_write
    drive(store, mixed_entries(1, 400))
    assert store.upkeep.checkpoints > 5
    assert len(crashes) > 30
    for folder, expected in [*crashes, (tmp_path / "live", whole(store.state))]:
        assert whole(recovered(folder, **settings)) == expected


def test_a_crash_among_overlapping_commits_recovers_every_bit(tmp_path, monkeypatch):
    """The next group is being written while one is learnt, so a crash may find it in the log, unanswered."""
    monkeypatch.setattr(stores, "GROUP_BYTES", 100)
    store, states, crashes = open_store(tmp_path / "live", checkpoint_bytes=1 << 30, max_streams=9), {}, []
    apply = store._apply

    def apply_then_crash(commit, number):
        results = apply(commit, number)
        states[number] = whole(store.state)
        if number % 5 == 0:
            store._thread.submit(int).result()
            crashes.append(
                (shutil.copytree(tmp_path / "live", tmp_path / str(number)), number + bool(store._next))
            )
        return results

    async def main():
        answers = [store.submit(entry, commands.parse(*entry)) for entry in mixed_entries(6, 150)]
        store.stop()
        await asyncio.gather(store.run(), *answers, return_exceptions=True)

    store._apply = apply_then_crash
    asyncio.run(main())
    assert sum(number % 5 == 1 for _, number in crashes) > 8
    for folder, number in crashes:
        for _ in range(2):
            assert whole(recovered(folder, max_streams=9)) == states[number]


def test_failed_writes_apply_nothing_and_lose_nothing(tmp_path, small_steps):
    store, rng = open_store(tmp_path / "live"), random.Random(3)
    write, crashes = store._write, []

    async def unreliable(job):
        if rng.random() < 0.05:
            crashes.append(
                (shutil.copytree(tmp_path / "live", tmp_path / str(len(crashes))), whole(store.state))
            )
        return "database or disk is full" if rng.random() < 0.04 else await write(job)

    store._write = unreliable
    logged = drive(store, mixed_entries(2, 400))
    assert 350 < len(logged) < 400
    for folder, expected in crashes:
        assert whole(recovered(folder)) == expected
    twin = open_store(tmp_path / "twin")
    drive(twin, logged)
    saved = recovered(tmp_path / "live").fleet
    assert {k: saved.report(k) for k in saved} == {k: twin.state.fleet.report(k) for k in twin.state.fleet}


def test_a_command_that_ran_out_of_memory_is_not_left_for_a_replay(tmp_path):
    store = open_store(tmp_path)

    def exhausted(state):
        raise MemoryError

    async def main():
        running = asyncio.create_task(store.run())
        with pytest.raises(MemoryError):
            await store.submit(("observe", "k", b'{"y": 1}'), exhausted)
        await store.submit(("expire", "", b""), lambda state: None)
        running.cancel()  # a crash: there is no last checkpoint

    asyncio.run(main())
    assert "k" not in recovered(tmp_path).fleet


def test_restored_streams_are_aligned_as_new_ones_are(used):
    assert {tracker.state.words.ctypes.data % 64 for tracker in recovered(used).fleet.roster.trackers} == {0}


def test_the_database_and_the_replay_stay_bounded(tmp_path):
    store, sizes = open_store(tmp_path, checkpoint_bytes=100_000, model="regression"), []
    batch = ndjson({"key": f"k{n % 5}", "x": {"a": n}, "y": n % 11} for n in range(500)).encode()

    def measure():
        sizes.append((store.database.path.stat().st_size, store.upkeep.log_bytes))

    drive(store, [("events", "", batch)] * 1500, measure)
    assert 1500 * len(batch) > 25_000_000
    assert max(size for size, _ in sizes) < 2_000_000
    assert max(log for _, log in sizes) < 2 * store.state.fleet.nbytes


def test_a_checkpoint_rewrites_only_the_streams_that_changed(tmp_path):
    drive(open_store(tmp_path), [("observe", key, b'{"y": 1}') for key in "abc"])
    before = recovered(tmp_path).saved
    drive(open_store(tmp_path), [("observe", "b", b'{"y": 2}')])
    after = recovered(tmp_path).saved
    assert [before[key] == after[key] for key in "abc"] == [True, False, True]


def test_a_checkpoint_writes_only_the_part_of_a_stream_that_changed(tmp_path):
    def lines(rows):
        return ndjson({"key": "k", "y": n % 11, "time": 60 * n} for n in rows).encode()

    drive(open_store(tmp_path), [("events", "", lines(range(3000)))])
    for start in (3000, 3010, 3020):
        drive(store := open_store(tmp_path), [("events", "", lines(range(start, start + 10)))])
        with closing(open_store(tmp_path)) as again:
            assert whole(again.state) == whole(store.state)
            assert again.database.sizes("records")[again.state.saved["k"]] < again.state.fleet.nbytes / 3


def test_ids_are_remembered_for_the_window_and_no_longer_than_needed():
    ids, digests = RecentIds(5000), [digest_of("k", n) for n in range(30_000)]
    for count, digest in enumerate(digests, 1):
        ids.extend([digest])
        assert digests[max(count - 5000, 0)] in ids.known
        assert len(ids.known) <= 5000 + 2 * SEGMENT_IDS
    assert RecentIds(5000, ids.segments()).known == ids.known
    assert digest_of("k1", "2") != digest_of("k", "12")
    assert digest_of("k", 7) == digest_of("k", "7")


@pytest.fixture
def used(tmp_path):
    drive(open_store(tmp_path), mixed_entries(4, 50))
    return tmp_path


def change(folder, statement):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        database.execute(statement)


def truncate(folder):
    data = (folder / FILE_NAME).read_bytes()
    (folder / FILE_NAME).write_bytes(data[: len(data) // 2])


@pytest.mark.parametrize(
    ("harm", "settings", "message"),
    [
        (truncate, {}, "cannot be used|damaged"),
        (lambda f: (f / FILE_NAME).write_text("no database" * 100), {}, "not a database"),
        (lambda f: change(f, f"PRAGMA user_version = {FORMAT_VERSION + 1}"), {}, "upgrade online"),
        (lambda f: change(f, "PRAGMA application_id = 5"), {}, "another program"),
        (
            lambda f: change(f, "UPDATE records SET data = zeroblob(9) WHERE length(data) > 5000"),
            {},
            "damaged",
        ),
        (lambda f: None, {"alpha": 1.0}, "alpha = 2.0, not 1.0"),
        (lambda f: None, {"overrides": {"k*": {"lags": 2}}}, "lags = None, not 2"),
        (lambda f: None, {"max_streams": 2}, "max_streams"),
    ],
)
def test_unusable_state_is_refused_and_left_as_it_was(used, harm, settings, message):
    harm(used)
    before = (used / FILE_NAME).read_bytes()
    with pytest.raises(StateError, match=message):
        open_store(used, **settings)
    assert (used / FILE_NAME).read_bytes() == before


def test_limits_and_overrides_for_new_streams_may_change(used):
    before = whole(recovered(used))
    settings = {"max_streams": 99, "overrides": {"new-*": {"alpha": 1.0}}, "id_window": 50_000}
    store = open_store(used, **settings)
    assert whole(store.state)[:3] == before[:3]
    drive(store, [("observe", "new-1", b'{"y": 1}')])
    assert recovered(used, **settings).fleet.report("new-1").alpha == 1


def test_a_second_store_on_the_same_folder_is_refused(used):
    with closing(open_store(used)), pytest.raises(StateError, match="in use by another server"):
        open_store(used)
