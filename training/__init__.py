"""Internal: the Gymnasium envs."""
