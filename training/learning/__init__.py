"""Learners, and turning a trained model into a bundle."""
