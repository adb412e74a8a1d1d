"""The protocol of Binance spot."""
