"""Internal: instruments, orders, reports and the simulated exchange."""
