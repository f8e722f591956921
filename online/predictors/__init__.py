"""River regressors, and the way from feature names to columns."""
