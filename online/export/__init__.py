"""Figures out: Prometheus metrics and HTML."""

from online.export.collector import Registration, register

__all__ = ["Registration", "register"]
