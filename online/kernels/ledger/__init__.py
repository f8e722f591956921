"""The sums behind the bounds and the radii."""
