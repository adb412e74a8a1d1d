"""The stock env on price bars, and what trains and judges a policy on it."""
