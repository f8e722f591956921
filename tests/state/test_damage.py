"""After a crash, an upgrade or damage, the service has all that it acknowledged, or says what it lacks."""

import asyncio
import json
import random
import re
import shutil
from contextlib import closing, suppress

import pytest

from online import Fleet
from online.cli.backup import backup
from online.cli.recover import recover
from online.features import schema
from online.service import commands
from online.state.archive import DamageError, StateError
from online.storage import folder as folders
from online.tracking.fleet import roster
from tests.service.harness import ndjson
from tests.service.test_store import change, drive, mixed_entries, open_store, recovered, whole

TRIALS = 16


def killed(folder, entries, **settings):
    """A copy of the folder as a kill leaves it after these were answered, and the answers."""
    store, answers = open_store(folder, checkpoint_bytes=1 << 30, **settings), []

    async def main():
        running = asyncio.create_task(store.run())
        for entry in entries:
            with suppress(ValueError, TypeError):
                answers.append(await store.submit(entry, commands.parse(*entry)))
        shutil.copytree(folder, folder.with_name("killed"))
        store.stop()
        await running

    asyncio.run(main())
    return folder.with_name("killed"), answers


def observations(count, key="k"):
    return [("observe", key, b'{"y": %d}' % (n % 7)) for n in range(count)]


def evidence(folder):
    return {path.name: path.read_bytes() for path in folder.glob("state.*") if path.suffix != ".db-shm"}


@pytest.mark.parametrize("kind", ["events", "events-skipping"])
def test_stricter_limits_do_not_refuse_what_was_acknowledged(tmp_path, monkeypatch, kind):
    lines = [{"key": "m" * 950, "x": {"c": "t" * 950 if n == 10 else "u"}, "y": n} for n in range(100)]
    folder, _ = killed(tmp_path / "live", [(kind, "", ndjson(lines).encode())])
    monkeypatch.setattr(schema, "MAX_TEXT", 900)
    monkeypatch.setattr(roster, "MAX_KEY", 900)
    monkeypatch.setattr(commands, "read", None)
    assert recovered(folder).fleet.report("m" * 950).events == 100


def test_laxer_limits_do_not_accept_what_was_refused(tmp_path, monkeypatch):
    lines = [{"key": "k", "x": {"c": "t" * 1500 if n == 3 else "u"}, "y": n} for n in range(10)]
    entries = [(kind, "", ndjson(lines).encode()) for kind in ("events", "events-skipping")]
    alone = "observe", "k", json.dumps({"x": lines[3]["x"], "y": 1}).encode()
    folder, _ = killed(tmp_path / "live", [*entries, alone])
    monkeypatch.setattr(schema, "MAX_TEXT", 2000)
    assert recovered(folder).fleet.report("k").events == 3 + 9


@pytest.mark.parametrize("later", [0, 2])
def test_a_waiting_prediction_is_what_was_served_whatever_the_model_says_now(tmp_path, monkeypatch, later):
    question = "predict", "k", b'{"id": "order"}'
    folder, answers = killed(tmp_path / "live", [*observations(30), question, *observations(later, "other")])
    observe = Fleet.observe
    monkeypatch.setattr(Fleet, "observe", lambda fleet, key, x, y, *rest: observe(fleet, key, x, y + 50))
    fleet = recovered(folder).fleet
    assert fleet.predict("k") > 40
    assert fleet.predict("k", id="order") == answers[30]["prediction"]


def test_an_event_that_cannot_be_replayed_stops_the_start(tmp_path, monkeypatch, capsys):
    folder, _ = killed(
        tmp_path / "live", [*observations(5), ("labels", "k", b'{"a": "b"}'), *observations(5)]
    )
    monkeypatch.delitem(commands._ONE_STREAM, "labels")
    with pytest.raises(StateError, match=r"cannot replay the acknowledged 'labels' request.*does not know"):
        open_store(folder)
    recover(folder)
    assert "'labels' request for 'k'" in capsys.readouterr().out
    assert recovered(folder).fleet.report("k").events == 10


def flip(path, share):
    data = bytearray(path.read_bytes())
    data[int(len(data) * share)] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "message", "left"),
    [
        (lambda f: flip(f / "state.db-wal", 0.5), r"lacks the last \d+ of 300 acknowledged", range(101, 300)),
        (lambda f: (f / "state.db-wal").unlink(), "lacks the last 200 of 300", [100]),
        (lambda f: change(f, "UPDATE log SET crc = 0 WHERE number = 150"), "row 150 of log", [299]),
        (lambda f: change(f, "UPDATE checkpoint SET root = NULL"), "lost its checkpoint", [0]),
        (lambda f: (f / "state.db").write_bytes(b""), "is empty", [0]),
        (lambda f: (f / "state.db").unlink(), "is missing", [0]),
    ],
)
def test_damage_is_refused_until_the_loss_is_accepted(tmp_path, capsys, harm, message, left):
    drive(open_store(tmp_path / "live"), observations(100))
    folder, _ = killed(tmp_path / "live", observations(200))
    harm(folder)
    before = evidence(folder)
    for _ in range(2):
        with pytest.raises(StateError, match=f"{message}.*online recover"):
            open_store(folder)
    with pytest.raises(StateError):
        backup(tmp_path / "backup", folder)
    assert before.items() <= evidence(folder).items()
    assert not (tmp_path / "backup").exists()

    recover(folder)
    assert "Lost: " in capsys.readouterr().out
    before.pop("state.lock", None)
    assert before.items() <= evidence(next(folder.glob("replaced-*"))).items()
    drive(open_store(folder), observations(1))
    assert recovered(folder).fleet.report("k").events - 1 in left


def test_a_damaged_stream_costs_only_that_stream(tmp_path, capsys):
    waiting = [("predict", key, b'{"id": 1}') for key in "ab"]
    drive(open_store(tmp_path), observations(5, "a") + observations(5, "b") + waiting)
    change(tmp_path, f"UPDATE records SET crc = 0 WHERE number = {recovered(tmp_path).saved['a']}")
    recover(tmp_path)
    assert "Lost: what the stream 'a' had learnt." in capsys.readouterr().out
    fleet = recovered(tmp_path).fleet
    assert (fleet.keys(), fleet.label("b", 1, 0.0), fleet.label("a", 1, 0.0)) == (["b"], "scored", "unknown")


def test_a_sound_state_is_left_alone(tmp_path, capsys):
    folder, _ = killed(tmp_path / "live", observations(5))
    before = evidence(folder)
    recover(folder)
    assert "Nothing is damaged" in capsys.readouterr().out
    assert evidence(folder) == before


def test_backups_of_a_running_store_restore_every_bit(tmp_path):
    store, taken = open_store(tmp_path / "live"), {}

    def back_up():
        if store.commits % 15 == 0:
            backup(path := tmp_path / f"backup-{store.commits}", tmp_path / "live")
            taken[path] = whole(store.state)

    drive(store, mixed_entries(5, 100), back_up)
    assert len(taken) == 6
    for path, expected in taken.items():
        recover(tmp_path / "live", path)
        assert whole(recovered(tmp_path / "live")) == expected


def test_a_restore_is_refused_for_a_bad_backup_or_a_running_service(tmp_path):
    drive(open_store(live := tmp_path / "live"), observations(5))
    backup(tmp_path / "good", live)
    (tmp_path / "bad").write_bytes((tmp_path / "good").read_bytes()[:30_000])
    with pytest.raises(StateError, match="bad cannot be used"):
        folders.restore(live, tmp_path / "bad")
    with closing(open_store(live)) as store, pytest.raises(StateError, match="in use"):
        folders.restore(live, tmp_path / "good")
    assert store.state.fleet.report("k").events == 5


@pytest.mark.parametrize("name", ["state.db", "state.db-wal", "state.answered"])
def test_any_damage_is_harmless_or_refused_and_then_recoverable(tmp_path, name):
    drive(open_store(tmp_path / "live", model="mean"), mixed_entries(7, 20, keys=2))
    original, _ = killed(tmp_path / "live", list(mixed_entries(8, 20, keys=2)), model="mean")
    expected, rng = (
        whole(recovered(shutil.copytree(original, tmp_path / "sound"), model="mean")),
        random.Random(0),
    )
    for trial in range(TRIALS):
        folder = shutil.copytree(original, tmp_path / str(trial))
        data = bytearray((folder / name).read_bytes())
        # SQLite keeps its own structure at the start of the file and of each page.
        at = rng.choice([rng.randrange(len(data)), rng.randrange(0, len(data), 8192) + rng.randrange(24)])
        if trial % 8:
            data[rng.choice([at, at % 120]) % len(data)] ^= 1 << rng.randrange(8)
        else:
            del data[at:]
        (folder / name).write_bytes(data)
        try:
            assert whole(recovered(folder, model="mean")) == expected
        except DamageError:
            assert folders.salvage(folder, commands.parse, Fleet)[0]
            recovered(folder, model="mean")
        except StateError as error:
            if not re.search("another program|upgrade online", str(error)):
                raise
        shutil.rmtree(folder)
