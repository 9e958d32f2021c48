"""Text: the tokenizer, and the files and data sets that sentence pairs come from."""

from numformer.text.grammar import generate_pairs
from numformer.text.padding import pad
from numformer.text.tokenizer import RunningTextTokenizer, Tokenizer

__all__ = ["RunningTextTokenizer", "Tokenizer", "generate_pairs", "pad"]
