"""From a config to a run. Only this package knows which kinds of source and broker there are."""
