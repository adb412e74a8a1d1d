"""What tapewise parses, under atheris: `make fuzz`."""
