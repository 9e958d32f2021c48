"""The three ids that stand for no text. No spelling in a sentence can produce them."""

PAD_ID = 0  # fills the short rows of a batch
START_ID = 1  # the decoder's first input
END_ID = 2  # closes every sentence
