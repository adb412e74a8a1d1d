"""Trading on a real exchange, through ccxt."""
