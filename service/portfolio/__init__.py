"""The record of working orders, positions and exposure."""
