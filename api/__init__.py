"""Train a trading policy on a tape, then trade it with the very same fills."""
