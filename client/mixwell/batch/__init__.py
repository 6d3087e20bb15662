"""The client's side of the batch path: matrices, jobs, and the files that they come from."""
