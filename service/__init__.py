"""Internal: all that a running daemon is made of. `node.py` puts it together."""
