"""What any process needs: a clock, locks, logs, secrets, signals and background tasks."""
