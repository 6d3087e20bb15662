"""The proxy: it routes calls to the workers and the leader."""
