"""Measuring gradients by finite differences, and comparing them with the hand-written ones."""
