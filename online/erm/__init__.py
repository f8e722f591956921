"""Streaming empirical risk minimisers, each with the confidence radius of Fozunbal and Kalker."""

from online.erm.problems import ExponentialRates, FiniteClass, LinearSystem, Moments, Problem
from online.erm.tracker import ERMReport, ERMTracker

__all__ = ["ERMReport", "ERMTracker", "ExponentialRates", "FiniteClass", "LinearSystem", "Moments", "Problem"]
