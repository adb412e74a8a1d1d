"""Bybit linear perpetuals, on a unified account."""
