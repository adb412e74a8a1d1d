"""What a policy is for: to take a position, quote, work a parent order, or weight a portfolio."""
