"""Linear models that learn one example at a time, and the diffs by which their replicas mix."""
