"""Internal: the bus, feeds, Runner, brokers, config and metrics."""
