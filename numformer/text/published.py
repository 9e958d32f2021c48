"""A published model's own tokenizer, run by the `tokenizers` library."""

from collections.abc import Iterable, Sequence

from numformer.support.errors import needing_hub


class PublishedTokenizer:
    """`definition` is the text of a tokenizer.json. A model stops writing at any of `end_ids`."""

    def __init__(self, definition: str, start_id: int | None, end_ids: Sequence[int]) -> None:
        with needing_hub():
            from tokenizers import Tokenizer, implementations  # noqa: F401  (gone in version 1)

        self.definition, self.start_id, self.end_ids = definition, start_id, list(end_ids)
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def __len__(self) -> int:
        return int(self._tokenizer.get_vocab_size())

    def encode(self, text: str, *, framed: bool = True) -> list[int]:
        """With `framed`, between the special tokens that the model expects, such as [CLS]."""
        well_formed = text.encode("utf-8", "replace").decode()
        return list(self._tokenizer.encode(well_formed, add_special_tokens=framed).ids)

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`. Special tokens stand for no text."""
        return str(self._tokenizer.decode(list(map(int, ids))))

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """Each token as a person would read it."""
        decode = self._tokenizer.decode
        return [decode([int(token_id)], skip_special_tokens=False) for token_id in ids]
