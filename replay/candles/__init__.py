"""Candles as a source of tapes."""
