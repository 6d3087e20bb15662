"""One module or package for each job, with its steps beside its driver. All are found by `registry`."""
