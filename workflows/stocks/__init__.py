"""The stock env and its files of bars, as a `Dataset`."""
