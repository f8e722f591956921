"""Values and containers as real programs hold them: each is read rightly, or refused by name."""

import enum
import subprocess
import sys
import uuid
from datetime import datetime, timedelta
from math import inf

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import compose, linear_model, preprocessing

from online import AlphaRegressor, Fleet, Monitor
from online.selection import select
from tests.engine import naive

X, Y = naive.linear_stream(11, 600, 2)
START = datetime(2024, 3, 1)


class Region(str, enum.Enum):  # noqa: UP042 - its `str` is not its value
    EU = "eu"


def test_columns_with_one_name_are_all_reported():
    monitor, city = Monitor(), ["oslo", "rome"] * 300
    monitor.observe_many({"prediction": X[:, 0], "city": city, "city=oslo": X[:, 1]}, Y, prediction=np.sin(Y))
    assert {"prediction", "prediction'", "city=oslo", "city=oslo'"} <= set(monitor.report().coefficients)
    model = AlphaRegressor()
    model.learn_many({"city": city, "city=oslo": X[:, 1]}, 7 * X[:, 1])
    assert model.weights["city=oslo"] == pytest.approx(7)


def test_masked_values_are_missing():
    masked, plain = Monitor(), Monitor()
    masked.observe_many(np.ma.masked_greater(X, 2), np.ma.masked_greater(Y, Y.mean()))
    plain.observe_many(np.where(X > 2, np.nan, X), np.where(Y.mean() < Y, np.nan, Y))
    assert masked.report() == plain.report()
    assert masked.report().skipped > 0 < masked.report().missing_features


def test_a_text_enum_is_its_value_in_rows_and_in_batches():
    fleet = Fleet()
    fleet.observe(Region.EU, {"region": Region.EU}, 1.0)
    fleet.observe_many([Region.EU], {"region": [Region.EU]}, [2.0])
    assert fleet.keys() == ["eu"]
    assert list(fleet.report(Region.EU).coefficients) == ["region=eu"]


@pytest.mark.parametrize("container", [list, iter, pd.Series, lambda keys: np.array(keys, object)])
@pytest.mark.parametrize("keys", [[7, "7", "a"], [True, False, True], [uuid.UUID(int=n) for n in (1, 2, 1)]])
def test_a_batch_spells_its_keys_as_single_events_do(keys, container):
    single, batched = Fleet(), Fleet()
    served = [single.observe(key, None, y) for key, y in zip(keys, [1, 2, 3], strict=True)]
    assert batched.observe_many(container(keys), None, [1, 2, 3]).tolist() == served
    assert batched.keys() == single.keys()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (pd.Series([7.0, 8.0]), "not 7.0"),
        ([7, 8.5], "not 8.5"),
        (["a", np.nan], "no value in row 1"),
        (pd.Series([7, None], dtype="Int64"), "no value in row 1"),
        ({"a", "b"}, "one value per row"),
    ],
)
def test_a_batch_refuses_the_keys_that_single_events_do(keys, message):
    fleet = Fleet()
    with pytest.raises((TypeError, ValueError), match=message):
        fleet.observe_many(keys, None, [1, 2])
    assert fleet.keys() == []


def test_pandas_needs_no_pyarrow():
    program = """
import sys; sys.modules["pyarrow"] = None
import online, pandas as pd
frame = pd.DataFrame({"key": ["a", "b"], "city": pd.Categorical(["x", None]), "y": [1, 2]})
fleet = online.Fleet()
fleet.observe_many(frame["key"], frame[["key", "city"]], frame["y"], frame["y"], None, frame["city"])
print(*fleet)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "a b\n"


def test_an_arrow_record_batch_is_a_table():
    batch = pa.record_batch({"x0": X[:, 0], "x1": X[:, 1]})
    model = AlphaRegressor()
    np.testing.assert_array_equal(model.progressive(batch, Y), AlphaRegressor().progressive(X, Y))
    np.testing.assert_array_equal(model.predict_many(batch), model.predict_many(X))


@pytest.mark.parametrize(
    ("features", "y", "message"),
    [
        (pl.LazyFrame({"a": [1, 2]}), [1, 2], "not LazyFrame"),
        ([{"a": 1}, {"a": 2}], [1, 2], "put dicts in a data frame"),
        ([[1, 2], [1]], [1, 2], "rows of X differ in length"),
        (np.array([[1], [2]], "M8[ns]"), [1, 2], "X holds times"),
        (None, np.array([1, 2], "m8[ns]"), "y holds times"),
    ],
)
def test_what_is_no_table_of_numbers_is_refused_in_plain_words(features, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        AlphaRegressor().learn_many(features, y)


def test_an_array_is_not_mistaken_for_the_frame_that_was_learnt():
    frame = pd.DataFrame(X, columns=["a", "b"])
    for learnt, asked in ((frame, X), (X, frame)):
        model = AlphaRegressor()
        model.learn_many(learnt, Y)
        with pytest.raises(ValueError, match="named x0"):
            model.predict_many(asked)


def test_a_batch_may_have_one_time_and_one_version():
    shared, repeated = Fleet(), Fleet()
    shared.clock = repeated.clock = lambda: 0.0
    shared.observe_many(["a", "b"], None, [1, 2], [1, 1], START, np.int64(3))
    repeated.observe_many(["a", "b"], None, [1, 2], [1, 1], [START] * 2, [3.0, 3.0])
    assert shared.to_bytes() == repeated.to_bytes()


def test_a_missing_first_time_means_the_same_in_a_batch():
    single, batched = Monitor(), Monitor()
    single.observe(None, 1.0, time=pd.NaT)
    batched.observe_many(None, [1.0], time=[pd.NaT])
    assert single.report() == batched.report()


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_river_model_gets_integers_and_times_as_given(table):
    def pipeline():
        features = compose.FuncTransformer(lambda x: {"hour": x["moment"].hour, "shop": x["shop"]})
        return features | preprocessing.OneHotEncoder() | linear_model.LinearRegression()

    rows = [{"moment": START + timedelta(hours=row), "shop": row % 3} for row in range(300)]
    y, single, batched = Y[:300], Monitor(pipeline()), Monitor(pipeline())
    expected = naive.one_by_one(pipeline(), rows, y)
    np.testing.assert_array_equal(list(map(single.observe, rows, y)), expected)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    np.testing.assert_array_equal(batched.observe_many(table(columns), y), expected)
    assert batched.predict_one(rows[0]) == single.predict_one(rows[0])
    assert batched.report() == single.report()


def test_settings_take_their_usual_python_forms():
    given = Fleet(bounds=(0, inf), categorical=None, expire_after=timedelta(hours=1))
    assert given.settings == Fleet(bounds=(0, None), expire_after=3600).settings


def test_a_misspelt_feature_in_a_setting_is_pointed_out():
    monitor = Monitor(categorical=["huor"], interactions=["x0*x1"])
    monitor.observe_many(X, Y)
    assert monitor.report().notes == ["The settings name features that no event has had: 'huor'."]
    with pytest.raises(ValueError, match="categorical names 'huor'"):
        select(X, Y, categorical="huor")


@pytest.mark.parametrize("kind", [Monitor, Fleet])
def test_a_callback_that_would_never_run_is_refused(kind):
    async def page(*_): ...

    for callback in (page, "page"):
        with pytest.raises(TypeError, match="on_alert"):
            kind(on_alert=callback)


def test_the_interval_around_a_missing_prediction_is_the_bounds():
    monitor = Monitor(bounds=(0, None))
    monitor.observe_many(X, Y, prediction=X[:, 0])
    assert monitor.predict_interval({}, prediction=np.nan) == (0, inf)
