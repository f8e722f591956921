"""Linear fits under α-loss."""
