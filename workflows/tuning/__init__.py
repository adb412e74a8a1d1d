"""A search for hyperparameters, a cadence and a subset of the features."""
