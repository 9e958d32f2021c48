"""Translating: from sentence pairs to batches and runs, and from text to text."""
