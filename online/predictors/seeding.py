"""How a predictor starts from state of format 1."""

import numpy as np

from online.kernels.ledger.ledger import Ledger
from online.kernels.linear.columns import OPENING_EVENTS
from online.kernels.linear.opening import STEPS
from online.kernels.predict.predictor import CORRECTIONS, Predictor, move_floor
from online.state.upgrades import Old, upgrade


@upgrade(Predictor, 1)
def seed(model: Predictor, old: Old) -> None:
    if "lowest" in old:
        model.lowest = model.floor = old["lowest"]
        model.highest = old["highest"]
    if model.kind == CORRECTIONS:
        model.runs_recent = 0
    columns = model.columns
    if columns.count:
        move_floor(model)
        columns.reach[:] = np.abs([columns.row, columns.step, columns.total / columns.count]).max(axis=0)
        # Its first values are long past, and later ones must not make it start over.
        model.opening.target[STEPS] = model.opening.features[:, STEPS] = OPENING_EVENTS + 1


def _ledger_sizes(old: Old) -> dict[str, int]:
    width = max(old.sizes["width"], 1)
    return {
        "squares_width": width * (old["ledger.alpha"] < 2),
        "ledger_width": width * old["ledger.separate"],
    }


@upgrade(Ledger, 1, sizes=_ledger_sizes)
def keep_ledger(ledger: Ledger, old: Old) -> None:
    """Only its sizes are new."""
