"""From flat examples to weighted feature vectors: `parse` needs no model, `weigh` needs its statistics."""
