import math
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from benchmarks.selection import recovery
from online.selection import Selector, select


def naive_least_loss(design, y, alpha):
    if alpha == 1:  # the dual of the linear programme
        return -optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=(-1, 1)).fun
    start = np.linalg.lstsq(design, y)[0]
    return optimize.minimize(lambda theta: np.mean(np.abs(y - design @ theta) ** alpha), start).fun * len(y)


def naive_criteria(design, y, alpha):
    (n, k), loss = design.shape, naive_least_loss(design, y, alpha)
    lam = (n - k) / (alpha * loss)
    information = alpha**2 * lam ** (2 / alpha) * special.gamma(2 - 1 / alpha) / special.gamma(1 / alpha)
    ball = math.pi ** (k / 2) / special.gamma(k / 2 + 1) * y.std() ** k
    ln_c = k / 2 * math.log(n * information / (2 * math.pi)) + math.log(ball)

    def code(lam):
        return lam * loss + n * math.log(2 * special.gamma(1 / alpha) / (alpha * lam ** (1 / alpha)))

    deviance = 2 * code(n / (alpha * loss))
    return (
        loss * (1 + alpha * ln_c / (n - k)),
        code(lam) + ln_c,
        deviance + 2 * (k + 1),
        deviance + (k + 1) * math.log(n),
    )


def figures(candidate):
    return candidate.loss_complexity, candidate.code_length, candidate.aic, candidate.bic


def regression(events, features=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(events, features))
    return X, 3 + X[:, 1] - 0.5 * X[:, 3] + rng.laplace(size=events)


@pytest.mark.parametrize("alpha", [1, 1.3, 2])
def test_every_figure_matches_a_naive_fit(alpha):
    X, y = regression(400, features=4)
    (ranking,) = select(X, y, alphas=alpha, lags=2, top=100).rankings
    expected = {}
    for used in (list(some) for size in range(5) for some in combinations(range(4), size)):
        for lags in range(3):
            design = np.column_stack(
                [np.ones(398), X[2:, used], *(y[1 - lag : -1 - lag] for lag in range(lags))]
            )
            expected[tuple(f"x{j}" for j in used), lags] = naive_criteria(design, y[2:], alpha)
    assert len(ranking.candidates) == 48
    for candidate in ranking.candidates:
        assert figures(candidate) == pytest.approx(
            expected[tuple(candidate.features), candidate.lags], rel=1e-4
        )
    for place, pick in [(0, ranking.candidates[0]), (2, ranking.by_aic), (3, ranking.by_bic)]:
        assert (tuple(pick.features), pick.lags) == min(expected, key=lambda model: expected[model][place])


def test_units_and_offsets_change_no_ranking():
    X, y = regression(1000)
    plain = select(X, y, lags=1)
    moved = select(X * [1e-6, 1e6, 1, 3, 1e3] + [0, 1e12, 1.7e9, -5, 0], y * 1e3 + 1e9, lags=1)
    assert moved.best.alpha == plain.best.alpha == 1
    for before, after in zip(plain.rankings, moved.rankings, strict=True):
        assert [(c.features, c.lags) for c in before.candidates] == [
            (c.features, c.lags) for c in after.candidates
        ]
        scaled = before.candidates[0].loss_complexity * 1e3**before.alpha
        assert after.candidates[0].loss_complexity == pytest.approx(scaled, rel=1e-5)


def test_events_batches_and_a_pickle_give_the_same_selection():
    X, y = regression(600)
    X[50:60, 1], y[70] = np.nan, np.nan
    selector = Selector(lags=2)
    for row, target in zip(X[:300], y[:300], strict=True):
        selector.observe({f"x{j}": value for j, value in enumerate(row)}, target)
    selector.rank()
    selector = pickle.loads(pickle.dumps(selector))
    selector.observe_many(X[300:], y[300:])
    selection = selector.rank()
    assert selection == select(X, y, lags=2)
    assert (selection.events, selection.skipped) == (597, 1)


def test_a_long_stream_is_ranked_in_bounded_memory():
    X, y = regression(80_000)
    selector = Selector(alphas=1.5, candidates=[["x1", "x3"], ["x0", "x1", "x3"], ["x1"], []])
    selector.observe_many(X[:55_000], y[:55_000])
    size = len(pickle.dumps(selector))
    selector.observe_many(X[55_000:], y[55_000:])
    assert len(pickle.dumps(selector)) == size
    (ranking,) = selector.rank().rankings
    assert not ranking.exact
    assert [candidate.features for candidate in ranking.candidates] == selector.candidates
    losses = [candidate.hindsight_loss for candidate in ranking.candidates]
    exact = [
        naive_least_loss(np.column_stack([np.ones(len(y)), X[:, used]]), y, 1.5)
        for used in ([1, 3], [0, 1, 3], [1], [])
    ]
    assert losses[0] - losses[1] == pytest.approx(exact[0] - exact[1], abs=0.3)
    assert losses == pytest.approx(exact, rel=0.05)


def test_a_long_drifting_stream_lets_in_no_noise_features():
    X, y = regression(80_000)
    y += np.arange(len(y)) * 1e-4
    best = select(X, y, alphas=1.2, top=1).best
    assert best.features == ["x1", "x3"]
    exact = naive_least_loss(np.column_stack([np.ones(len(y)), X[:, [1, 3]]]), y, 1.2)
    assert best.hindsight_loss == pytest.approx(exact, rel=0.01)


def test_many_features_are_searched_locally():
    X, y = regression(3000, features=40)
    X[:, 0] = X[:, 1] - 0.5 * X[:, 3] + 0.3 * X[:, 0]  # the best single feature, and in no good model
    selection = select(X, y, alphas=[1, 2])
    assert not selection.rankings[0].exhaustive
    assert selection.best.features == ["x1", "x3"]


def test_text_is_one_feature_and_redundant_columns_add_nothing():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"a": rng.normal(size=900), "city": rng.choice(list("pqr"), 900), "flat": 7.0})
    table["b"], table["copy_of_a"], table["hour"] = (
        rng.normal(size=900),
        3 * table.a + 1e9,
        rng.integers(4, size=900),
    )
    y = table.a + 2 * (table.city == "q") + table.b + (table.hour == 2) + rng.normal(size=900)
    for ranking in select(table, y, categorical=["hour"]).rankings:
        best = ranking.candidates[0]
        assert {name.removeprefix("copy_of_") for name in best.features} == {"a", "b", "city", "hour"}
        assert (len(best.features), best.parameters) == (4, 8)


def test_an_exact_relation_picks_the_smallest_model_that_holds_it():
    X, _ = regression(300)
    for ranking in select(X, 1 + 2 * X[:, 2]).rankings:
        assert ranking.candidates[0].features == ["x2"]


def test_pure_noise_gets_no_features():
    rng = np.random.default_rng(2)
    picks = [
        select(rng.normal(size=(2000, 4)), rng.normal(size=2000), alphas=2).best.features for _ in range(30)
    ]
    assert picks.count([]) >= 27


@pytest.mark.parametrize("alpha", [1, 2])
@pytest.mark.parametrize("problem", ["AR(3)", "3 of 10"])
def test_the_true_model_is_recovered(problem, alpha):
    assert recovery(problem, alpha, runs=12, alphas=alpha)["loss complexity"] >= 10 / 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: select(X[:20], y[:20]), "takes 40 events; there are 20"),
        (lambda X, y: select(X, y * 0), "constant"),
        (lambda X, y: select(X, y, candidates=[["x9"]]), "names 'x9'"),
        (lambda X, y: select(X, y, candidates=["x1"]), "list of feature names"),
        (lambda X, y: select(X, y, alphas=3), "between 1 and 2"),
        (lambda X, y: select(X, y, lags=-1), "lags must be"),
        (lambda X, y: Selector().rank(), "no events"),
    ],
)
def test_bad_requests_are_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*regression(100))
