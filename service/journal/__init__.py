"""What a live run has sent and been told, kept so that no crash loses it."""
