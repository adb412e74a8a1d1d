"""Where orders go: the simulated venue, or a real one with its twin."""
