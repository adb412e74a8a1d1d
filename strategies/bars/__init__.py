"""Policies that decide once a bar, and the rules that they share with the stock env."""
