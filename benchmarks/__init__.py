"""Measurements of speed, memory and translation quality. See docs/performance.md."""
