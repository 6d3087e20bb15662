"""Mixwell beside its peers. Run a module with `python -m benchmarks.NAME`; MIXWELL_SHARED names the data sets."""
