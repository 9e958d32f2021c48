"""Reading the tables and texts that people have. docs/data-and-runs.md has the rules."""

from numformer.text.reading.pairs import read_corpus, read_pairs

__all__ = ["read_corpus", "read_pairs"]
