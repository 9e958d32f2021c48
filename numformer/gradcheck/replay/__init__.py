"""Running someone else's layer again and again, on a copy, from the same state."""
