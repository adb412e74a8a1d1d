"""What a policy can be asked to do: take a position, quote both sides, or work a parent order."""
