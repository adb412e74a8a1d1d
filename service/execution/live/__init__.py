"""Trading on a real exchange."""
