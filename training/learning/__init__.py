"""Training with Stable-Baselines3, and turning a trained model into a bundle."""
