"""One package a venue, found through `registry.py`."""
