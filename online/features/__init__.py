"""From names, times and tables to the kernels' columns."""
