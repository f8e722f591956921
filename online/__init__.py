"""Streaming prediction with a live account of how much of the loss was avoidable."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from online.drift import LossDriftDetector as LossDriftDetector
    from online.predictors.regressors import AdaptiveRegressor as AdaptiveRegressor
    from online.predictors.regressors import AlphaRegressor as AlphaRegressor
    from online.predictors.regressors import RunningMean as RunningMean
    from online.state.archive import StateError as StateError
    from online.tracking.alerts.model import Alert as Alert
    from online.tracking.fleet.fleet import Fleet as Fleet
    from online.tracking.fleet.roster import CapacityError as CapacityError
    from online.tracking.forecast import Forecast as Forecast
    from online.tracking.monitor import Monitor as Monitor
    from online.tracking.report.report import Report as Report

# Imported on first use: numba takes longer to load than `online --help` may.
_HOMES = {
    "AdaptiveRegressor": "predictors.regressors",
    "AlphaRegressor": "predictors.regressors",
    "RunningMean": "predictors.regressors",
    "Alert": "tracking.alerts.model",
    "CapacityError": "tracking.fleet.roster",
    "Fleet": "tracking.fleet.fleet",
    "Forecast": "tracking.forecast",
    "LossDriftDetector": "drift",
    "Monitor": "tracking.monitor",
    "Report": "tracking.report.report",
    "StateError": "state.archive",
}
_MODULES = ("export", "theory")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"online.{name}")
    if name in _HOMES:
        return getattr(import_module(f"online.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'online' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
