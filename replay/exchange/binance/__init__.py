"""Binance USD-M futures, as it looks on the wire."""
