"""The CPU's operations on single blocks. Each allocates through `here` and uses the worker's cores."""
