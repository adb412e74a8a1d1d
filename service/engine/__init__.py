"""The bus, and the loop that dispatches each market event to the venue and the strategies."""
