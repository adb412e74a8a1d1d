"""Bybit linear contracts, as they look on the wire."""
