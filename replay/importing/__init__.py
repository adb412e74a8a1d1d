"""Turning other people's market data into a tape."""
