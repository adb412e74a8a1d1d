"""The compiled trader: it tracks orders, observes, decodes and plans, in the env and the service alike."""
