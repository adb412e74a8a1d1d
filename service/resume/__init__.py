"""What lets a killed paper run go on as if it had never stopped."""
