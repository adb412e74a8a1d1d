"""The compiled rules of the simulated exchange."""
