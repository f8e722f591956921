"""What a selection reports. Lower is better in every criterion."""

from typing import Any

from pydantic import BaseModel, Field


class Candidate(BaseModel, frozen=True):
    alpha: float
    features: list[Any]
    lags: int = Field(description="The model uses this many of the latest targets.")
    parameters: int = Field(description="The rank of its columns, with the intercept.")
    hindsight_loss: float
    loss_complexity: float = Field(description="Rissanen's criterion (52), in units of loss.")
    code_length: float = Field(description="In nats; the figure to compare across values of alpha.")
    aic: float
    bic: float


class Ranking(BaseModel, frozen=True):
    """The leading candidates at one value of alpha."""

    alpha: float
    candidates: list[Candidate] = Field(description="By loss complexity, best first.")
    by_aic: Candidate
    by_bic: Candidate
    exhaustive: bool = Field(description="False if there were too many candidates to score each one.")
    exact: bool = Field(description="False if the losses are streaming approximations.")


class Selection(BaseModel, frozen=True):
    events: int = Field(description="The events on which every candidate was scored.")
    skipped: int = Field(description="Events whose target was missing, not finite or a lone outlier.")
    best: Candidate = Field(description="Of each ranking's winner, the one with the shortest code.")
    rankings: list[Ranking]
