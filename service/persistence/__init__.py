"""The journal and its checkpoints: what lets a killed run go on."""
