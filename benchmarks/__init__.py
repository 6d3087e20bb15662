"""Mixwell beside its peers: `python -m benchmarks --help`. MIXWELL_SHARED names the folder of data sets."""
