"""Challengers, which trade on paper beside a strategy, and the test that they must pass to take its place."""
