import json

import numpy as np
import polars as pl
import pytest

from online.cli import main
from online.selection import Selection, select


@pytest.fixture
def table(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"Price": rng.normal(size=800), "noise": rng.normal(size=800), "Day": rng.integers(3, size=800)}
    )
    table = table.with_columns(y=pl.col("Price") + 2 * (pl.col("Day") == 1) + rng.laplace(size=800))
    monkeypatch.chdir(tmp_path)
    table.write_csv("sales.csv")
    return table


def online_select(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(["select", "sales.csv", "--target", "y", *arguments])
    return ending.value.code


def test_json_is_the_selection_that_python_gives(table, capsys):
    assert not online_select("--categorical", "day", "--lags", "2", "--alpha", "1,2", "--json")
    expected = select(table.drop("y"), table["y"], categorical=["Day"], lags=2, alphas=[1, 2])
    assert Selection.model_validate_json(capsys.readouterr().out) == expected


def test_the_summary_names_the_best_model_beside_aic_and_bic(table, capsys):
    assert not online_select("--categorical", "Day")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Best: Day, Price, at alpha = 1. From 800 events."
    assert lines[3].split() == ["complexity", "AIC", "BIC", "k", "model,", "against", "the", "best"]
    assert lines[4].split() == ["0", "0.0", "0.0", "4", "the", "best"]
    assert [line.split(maxsplit=4)[4] for line in lines[5:7]] == ["with noise", "without Day"]


def test_only_the_given_candidates_are_ranked(table, capsys):
    assert not online_select(
        "--candidate", "price", "--candidate", "price,noise", "--candidate", "", "--json"
    )
    ranking = json.loads(capsys.readouterr().out)["rankings"][0]
    assert [candidate["features"] for candidate in ranking["candidates"]] == [
        ["Price"],
        ["Price", "noise"],
        [],
    ]


def test_a_lone_series_gets_lags(table, capsys):
    table.select(y=pl.col("noise").cum_sum()).write_csv("sales.csv")
    assert not online_select()
    assert capsys.readouterr().out.startswith("Best: 1 lag, at alpha = 2.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--alpha", "3"], "between 1 and 2"),
        (["--candidate", "cost"], "no column 'cost'"),
        (["--lags", "-1"], "lags must be"),
    ],
)
def test_mistakes_get_one_line(table, arguments, message):
    assert message in online_select(*arguments)
