"""A running daemon, seen from outside: metrics, status, the page and alarms."""
