"""Learning plain text, and writing more of it."""
