"""How often loss complexity, AIC and BIC recover the true model: python -m benchmarks.selection [RUNS]"""

import sys
from collections import Counter

import numpy as np
from scipy.signal import lfilter

from online import theory
from online.selection import select

EVENTS = 5000
AUTOREGRESSIONS = {"AR(1)": [0.5], "AR(3)": [0.5, -0.3, 0.2], "AR(5)": [0.3, 0, 0, 0, -0.2]}
REGRESSIONS = {"3 of 10": (0.0, 1.0), "3 of 10, correlated 0.7": (0.7, 1.0), "3 of 10, weak": (0.0, 0.15)}


def stream(problem, alpha, rng, events):
    """Features, targets, and the true model as its feature names and lag order."""
    noise = theory.distribution(alpha, 1 / alpha).rvs(events, random_state=rng)
    if problem in AUTOREGRESSIONS:
        weights = np.array(AUTOREGRESSIONS[problem])
        return None, lfilter([1], [1, *-weights], noise), ([], len(weights))
    correlation, size = REGRESSIONS[problem]
    X = np.sqrt(1 - correlation) * rng.normal(size=(events, 10)) + np.sqrt(correlation) * rng.normal(
        size=(events, 1)
    )
    used = np.sort(rng.choice(10, 3, replace=False))
    return X, X[:, used] @ [size, -size, size] + noise, ([f"x{j}" for j in used], 0)


def recovery(problem, alpha, runs, events=EVENTS, alphas=(1, 1.5, 2)):
    """The share of runs in which each criterion picks the true model, and the code length the true α."""
    rng, hits = np.random.default_rng(0), Counter()
    for _ in range(runs):
        X, y, truth = stream(problem, alpha, rng, events)
        selection = select(X, y, alphas=alphas, top=3)
        (ranking,) = (ranking for ranking in selection.rankings if ranking.alpha == alpha)
        picks = {"loss complexity": ranking.candidates[0], "AIC": ranking.by_aic, "BIC": ranking.by_bic}
        hits.update({name: int((pick.features, pick.lags) == truth) for name, pick in picks.items()})
        hits["α"] += selection.best.alpha == alpha
    return {name: count / runs for name, count in hits.items()}


def main(runs=60):
    print(
        "| True model | α | Loss complexity | AIC | BIC | True α, by code length |\n|---|---|---|---|---|---|"
    )
    for problem in (*AUTOREGRESSIONS, *REGRESSIONS):
        for alpha in (1, 2):
            shares = " | ".join(f"{share:.0%}" for share in recovery(problem, alpha, runs).values())
            print(f"| {problem} | {alpha} | {shares} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
