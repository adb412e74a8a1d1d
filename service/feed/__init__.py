"""Market data from an exchange, through ccxt.pro, onto the bus or a tape."""
