"""What every adapter builds on."""
