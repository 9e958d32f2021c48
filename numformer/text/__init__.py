"""Text: the tokenizer, and the files and data sets that sentence pairs come from."""

from numformer.text.tokenizer import Tokenizer

__all__ = ["Tokenizer"]
