"""Model selection by loss complexity: which features, how many lags, and which α."""

from online.selection.results import Candidate, Ranking, Selection
from online.selection.selector import Selector, select

__all__ = ["Candidate", "Ranking", "Selection", "Selector", "select"]
