"""The worker: it holds model replicas and their journals."""
