"""The papers' formulas, as pure functions of numbers or arrays.

- Rissanen, "Complexity of Simple Nonlogarithmic Loss Functions": `alpha_loss`, `complexity`, `extended`.
- Fozunbal and Kalker, "Decision Making with Side Information and Unbounded Loss Functions": `orlicz`, `erm`.
- The time-uniform radius that is reported beside theirs: `risk`.
"""

from online.theory.alpha_loss import density, distribution, fisher_information, mean_loss, normaliser
from online.theory.complexity import (
    lambda_tilde,
    ln_c,
    loss_complexity,
    nml_code_length,
    theorem1_bound,
    theorem3_bound,
    theorem4_bound,
)
from online.theory.erm import (
    decay_constant,
    decay_exponent,
    erm_radius,
    growth_bound,
    lemma32_probability,
    sample_complexity,
    sample_complexity_eq31,
    side_conditions_hold,
    tail_integral,
    tail_probability,
    truncation_level,
)
from online.theory.extended import extended_complexity, linear_extended_complexity
from online.theory.orlicz import largest_share, orlicz_norm
from online.theory.risk import risk_radius, risk_sample_complexity

__all__ = [
    "decay_constant",
    "decay_exponent",
    "density",
    "distribution",
    "erm_radius",
    "extended_complexity",
    "fisher_information",
    "growth_bound",
    "lambda_tilde",
    "largest_share",
    "lemma32_probability",
    "linear_extended_complexity",
    "ln_c",
    "loss_complexity",
    "mean_loss",
    "nml_code_length",
    "normaliser",
    "orlicz_norm",
    "risk_radius",
    "risk_sample_complexity",
    "sample_complexity",
    "sample_complexity_eq31",
    "side_conditions_hold",
    "tail_integral",
    "tail_probability",
    "theorem1_bound",
    "theorem3_bound",
    "theorem4_bound",
    "truncation_level",
]
