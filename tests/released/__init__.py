"""What release 0.1.0 wrote and offered. Later code must still read the one and keep the other.

`files/`, `expected.json` and `surface.json` are a record: when a test here fails, mend the code.
"""
