"""A running daemon, seen and steered from outside: metrics, status page, control and webhook."""
