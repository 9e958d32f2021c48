"""The instructor's kit: handouts, marking and Gradescope. docs/teaching.md is its manual."""
