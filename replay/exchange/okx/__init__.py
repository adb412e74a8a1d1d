"""The protocol of OKX, for swaps."""
