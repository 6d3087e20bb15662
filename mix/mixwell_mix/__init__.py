"""The coordinator: it keeps the list of models and mixes their replicas."""
