"""Wrong layers of the kind that people really write, each with one mistake.

entry = CATALOGUE["softmax-1"]
print(inspect.getsource(entry.layer_class))  # can you see it?
print(entry.check())                         # what the gradient checker makes of it
print(entry.description)                     # the answer
"""

from numformer.exercises.catalogue.answers import ENTRIES
from numformer.exercises.catalogue.entry import Entry

CATALOGUE: dict[str, Entry] = {entry.name: entry for entry in ENTRIES}

__all__ = ["CATALOGUE", "Entry"]
