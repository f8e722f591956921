"""Values computed elsewhere by quadrature, in the JSON file that REFERENCE_VALUES names."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from online import theory

PATH = os.environ.get("REFERENCE_VALUES")
CASES = json.loads(Path(PATH).read_text())["cases"] if PATH else []

LAWS = {
    "Exp(1)": stats.expon(),
    "|N(0,1)|": stats.halfnorm(),
    "N(0,1)^2": stats.chi2(1),
    "Uniform(0,1)": stats.uniform(),
    "Laplace(1)^2": stats.weibull_min(0.5),
}


def orlicz_norm(law, p):
    if law in LAWS:
        return theory.orlicz_norm(LAWS[law], p)
    assert law == "2y^2+8|x|^2, x~N(0,I4), y=2*x1+N(0,1)"
    # A product Gauss rule: Hermite for x1 and the noise, Laguerre for the χ² of the other three features.
    normal, normal_weights = special.roots_hermitenorm(60)
    half_chi2, chi2_weights = special.roots_genlaguerre(60, 0.5)
    x1, noise, rest = np.meshgrid(normal, normal, 2 * half_chi2, indexing="ij")
    weights = np.einsum("i,j,k->ijk", normal_weights, normal_weights, chi2_weights)
    return theory.orlicz_norm(2 * (2 * x1 + noise) ** 2 + 8 * (x1**2 + rest), p, weights)


QUANTITIES = {
    "Z": theory.normaliser,
    "J": theory.fisher_information,
    "ln_C": theory.ln_c,
    "lambda_tilde": theory.lambda_tilde,
    "theorem3_bound": theory.theorem3_bound,
    "theorem4_bound_per_event": lambda **inputs: theory.theorem4_bound(**inputs) / inputs["n"],
    "truncation_c": theory.truncation_level,
    "tail_integral": theory.tail_integral,
    "tail_probability": theory.tail_probability,
    "radius": theory.erm_radius,
    "sample_complexity": theory.sample_complexity,
    "eq31_n0": theory.sample_complexity_eq31,
    "orlicz_norm": orlicz_norm,
}


@pytest.mark.skipif(not PATH, reason="REFERENCE_VALUES is not set")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["quantity"])
def test_reference_value(case):
    inputs = {name.replace("L_hat", "hindsight_loss"): value for name, value in case["inputs"].items()}
    assert QUANTITIES[case["quantity"]](**inputs) == pytest.approx(case["value"], rel=case["rtol"], abs=0)
