"""Saving and resuming."""

import copy
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from river import linear_model

from online import AlphaRegressor, Fleet, LossDriftDetector, Monitor, RunningMean
from online.kernels.predict.predictor import Predictor
from online.predictors.model_state import fields_digest
from online.state.archive import StateError
from online.state.files import write_atomically
from tests.engine import naive


def drifting(rows=1200):
    X, y = naive.linear_stream(0, rows, 2)
    y[600:] += 5
    return X, y


def rewritten(data, header=lambda header: None, words=lambda words: None):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        fields, integers = (
            json.loads(archive.read("header.json")),
            np.frombuffer(archive.read("words.f64"), "<i8").copy(),
        )
    header(fields)
    words(integers)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", json.dumps(fields))
        archive.writestr("words.f64", integers.tobytes())
    return file.getvalue()


@pytest.mark.parametrize("cut", [0, 20, 100, 650])
@pytest.mark.parametrize(
    "make",
    [
        Monitor,
        lambda: Monitor(alpha=1, lags=2, bounds=(-3, None)),
        lambda: Monitor(RunningMean(), alpha=1.5),
        lambda: Monitor(AlphaRegressor(1.5, memory=40, fit_intercept=False), alpha=2),
    ],
)
@pytest.mark.parametrize("watched", [False, True])
def test_resuming_is_bit_identical(tmp_path, make, cut, watched):
    X, y = drifting()

    def feed(monitor, rows):
        return monitor.observe_many(
            X[rows], y[rows], X[rows, 0] if watched else None, 60.0 * np.arange(1200)[rows]
        )

    straight, first = make(), make()
    expected = feed(straight, slice(None))
    feed(first, slice(cut))
    first.save(tmp_path / "a", note={"row": cut})
    resumed = Monitor.load(tmp_path / "a")
    assert resumed.note == {"row": cut}
    np.testing.assert_array_equal(feed(resumed, slice(cut, None)), expected[cut:])
    assert (resumed.report(), resumed.alerts) == (straight.report(), straight.alerts)
    resumed.save(tmp_path / "a")
    straight.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_fleet_resumes_with_its_labels_and_waiting_predictions(tmp_path):
    X, y = drifting()
    keys, fleet = ['a"/\n<script>', "b"] * 600, Fleet(overrides={"b": {"alpha": 1}})
    fleet.clock = lambda: 1e9
    fleet.observe_many(keys[:700], X[:700], y[:700])
    fleet.set_labels("b", {"team": "search"})
    fleet.predict("b", {"x0": 1, "x1": 2, "city": "oslo"}, id="late")
    fleet.save(tmp_path / "state")
    resumed = Fleet.load(tmp_path / "state", max_streams=5)
    resumed.clock = fleet.clock
    assert resumed.labels("b") == {"team": "search"}
    for each in (fleet, resumed):
        assert each.label("b", "late", 3.0) == "scored"
        each.observe_many(keys[700:], X[700:], y[700:])
    assert [(resumed.report(key), resumed.alerts(key)) for key in resumed] == [
        (fleet.report(key), fleet.alerts(key)) for key in fleet
    ]


def test_fleets_merge():
    left, right = Fleet(model="mean"), Fleet(model="mean")
    left.observe("a", None, 1)
    right.observe("b", None, 7)
    left.merge(right)
    assert (left.observe_many(["a", "b"], None, [0, 0]).tolist(), len(right)) == ([1, 7], 0)
    other = Fleet(alpha=1)
    other.observe("c", None, 1)
    with pytest.raises(StateError, match="saved with"):
        left.merge(other)


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "truncated"),
        (flip_a_bit, "damaged"),
        (lambda data: rewritten(data, header=lambda header: header.update(version=99)), "upgrade"),
        (lambda data: rewritten(data, header=lambda header: header.pop("shapes")), "damaged"),
        (lambda data: rewritten(data, words=lambda words: words.fill(10**9)), "shape"),
        (lambda data: Fleet().to_bytes(), "holds a Fleet"),
    ],
)
def test_bad_state_is_refused_and_left_as_it_was(tmp_path, damage, message):
    monitor, path = Monitor(), tmp_path / "state"
    monitor.observe_many(*drifting())
    monitor.save(path)
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(StateError, match=message):
        Monitor.load(path)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("kind", [Monitor, Fleet])
def test_state_from_other_settings_is_refused(tmp_path, kind):
    kind(alpha=1.5).save(tmp_path / "state")
    assert kind.load(tmp_path / "state", alpha=1.5).settings.alpha == 1.5
    with pytest.raises(StateError, match=r"alpha = 1\.5, not 2"):
        kind.load(tmp_path / "state", alpha=2)


def test_a_river_model_cannot_be_saved(tmp_path):
    with pytest.raises(TypeError, match="LinearRegression cannot be saved"):
        Monitor(linear_model.LinearRegression()).save(tmp_path / "state")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def fail(file):
        file.write(b"half")
        raise OSError("disk full")

    (tmp_path / "state").write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"):
        write_atomically(tmp_path / "state", fail)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_numpy_scalars_can_be_saved(tmp_path):
    monitor = Monitor(AlphaRegressor(memory=np.int64(50)))
    monitor.observe({np.int64(3): 1.0}, 1.0)
    monitor.save(tmp_path / "state", note={"row": np.int64(1)})
    resumed = Monitor.load(tmp_path / "state")
    assert (resumed.report(), resumed.note) == (monitor.report(), {"row": 1})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))])
def test_copies_carry_on_alone(duplicate):
    X, y = drifting()
    fleet, detector = Fleet(), LossDriftDetector()
    fleet.observe_many(["s"] * 500, X[:500], y[:500])
    twin, before = duplicate(fleet), fleet.report("s")
    served = twin.observe_many(["s"] * 700, X[500:], y[500:])
    assert fleet.report("s") == before
    np.testing.assert_array_equal(fleet.observe_many(["s"] * 700, X[500:], y[500:]), served)

    detector, detections = duplicate(detector), 0
    for step in range(600):
        detector.update(step % 3 + 5 * (step > 500))
        detections += detector.drift_detected
    assert detections == 1


def test_a_model_never_learns_into_the_buffers_that_it_was_unpickled_from():
    X, y = drifting()
    model, buffers = AlphaRegressor(), []
    model.learn_many(X, y)
    data = pickle.dumps(model, 5, buffer_callback=buffers.append)  # as Ray sends it
    before = model.weights
    pickle.loads(data, buffers=buffers).learn_many(X, -y)
    assert model.weights == before


def test_a_pickle_with_other_state_fields_is_refused():
    data = pickle.dumps(AlphaRegressor()).replace(fields_digest(Predictor).encode(), b"0" * 16)
    with pytest.raises(StateError, match="other state fields"):
        pickle.loads(data)


def test_the_order_of_categorical_names_is_no_other_setting():
    saved = memoryview(Fleet(categorical=["b", "a"]).to_bytes())
    assert Fleet.load(saved, categorical=["a", "b"]).settings.categorical == ("a", "b")


def test_a_file_whose_directory_points_outside_it_is_refused(tmp_path):
    data = bytearray(Fleet().to_bytes())
    data[-3] ^= 0x80  # the top of the directory's offset
    (tmp_path / "state").write_bytes(data)
    with pytest.raises(StateError, match="damaged"):
        Fleet.load(tmp_path / "state")
