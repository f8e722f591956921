"""Forecasts of a stream's target from its own past."""

from online.tracking.forecast.answer import MOST_FORECASTS, Forecast, forecast_if_far, forecast_of

__all__ = ["MOST_FORECASTS", "Forecast", "forecast_if_far", "forecast_of"]
