"""What can be made of a run's journal."""
