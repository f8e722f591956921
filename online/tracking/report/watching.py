"""The parts of a Report that a model's owner is asked for."""

from typing import Literal

from pydantic import BaseModel, Field

Fault = Literal["null", "stuck", "range", "levels"]


class Errors(BaseModel):
    """The errors of the predictions that were served. The figures are None without events."""

    events: int = 0
    mae: float | None = Field(default=None, description="The mean absolute error.")
    rmse: float | None = Field(default=None, description="The root of the mean squared error.")
    bias: float | None = Field(default=None, description="The mean of y − ŷ: above 0 if predictions run low.")
    wape: float | None = Field(default=None, description="Σ|y − ŷ| / Σ|y|; None if every target was 0.")


class InputCheck(BaseModel):
    """One feature of a watched model, as its predictions were served."""

    fault: Fault | None = None
    detail: str = Field(default="", description="What happened to it, in words.")
    null_share: float = Field(default=0.0, description="Of the last few hundred predictions.")
    served: int = Field(default=0, description="Predictions that have been checked.")


class Segment(BaseModel):
    """A part of a watched model's traffic that has more than its share of the error."""

    name: str = Field(description='Such as "hour 7 to 9" or "city = Oslo".')
    feature: str
    event_share: float
    error_share: float = Field(description="Of the absolute error.")
    mae: float


class VersionFigures(Errors):
    """A version of a watched model, or a shadow, over its last thousand or so events."""

    role: Literal["serving", "other", "shadow"]
    against: str | None = Field(default=None, description="The version that it is compared with.")
    ratio: float | None = Field(
        default=None, description="Its mean absolute error over that one's: for a release, in its trial."
    )
    verdict: Literal["better", "worse", "undecided"] = "undecided"
    confidence: float | None = Field(default=None, description="That the two differ, from 0 to 1.")
