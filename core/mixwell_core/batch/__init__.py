"""The batch engine: sharded matrices, the executor interface, and the jobs written against it.

`blocks`, `sharded` and `options` need no numba, so clients may import them.
"""
