"""What a model is for: each task's presets, and how its text becomes batches and results."""
