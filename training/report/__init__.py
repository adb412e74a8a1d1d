"""Results for people: in words, and as one HTML file."""
