"""How each task's runs are played, what they are set beside, and what is said of them."""
