"""Price bars: read from files and frames, and replayed as prints."""
