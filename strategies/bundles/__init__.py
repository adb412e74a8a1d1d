"""Policy bundles: a model with all that it needs to trade as it was trained."""
