"""Seeded faults and real SIGKILLs against a live run. docs/live.md tells how to run it."""
