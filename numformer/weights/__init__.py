"""Weights on disk and in other libraries: our model file, and PyTorch's layout."""
