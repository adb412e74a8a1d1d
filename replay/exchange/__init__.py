"""The local exchange: a tape and the simulated venue, behind the wire protocols of real venues."""
