"""The compiled episode: a venue and a trader, stepped over a tape."""
