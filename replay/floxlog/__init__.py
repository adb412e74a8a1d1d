"""The .floxlog format, version 1, as flox writes it."""
