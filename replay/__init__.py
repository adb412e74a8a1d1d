"""Internal: reading, writing, importing and synthesising tapes."""
