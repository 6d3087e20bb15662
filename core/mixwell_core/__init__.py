"""The mathematics of Mixwell: features, learners, merge rules and the model file. No network."""
