"""The only files that know numba's internals."""
