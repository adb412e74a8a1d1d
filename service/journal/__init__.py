"""What a run has sent and been told, kept so that no crash loses it."""
