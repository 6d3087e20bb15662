"""The coordinator's side of the batch path: the list of matrices, their copies, and the jobs."""
