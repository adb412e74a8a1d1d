"""Reinforcement learning: envs, and the pieces that turn a model into a strategy."""
