"""The `mixwell.v1` contract and what turns it into Python calls."""
