"""The simulated venue beside a live run, and how far the two differ."""
