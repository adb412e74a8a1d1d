"""Judging a policy: scores, baselines, costs and a verdict."""
