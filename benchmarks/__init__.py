"""Hedgerow beside its peers. Run a module from the repository's root: `python -m benchmarks.forest`."""
