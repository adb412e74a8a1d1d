"""Sources of market events, and recording them."""
