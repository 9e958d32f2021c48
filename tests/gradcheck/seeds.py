"""The seeds of the slow tests. NUMFORMER_SEEDS=200 asks for the full run."""

import os

SEEDS = range(1, 1 + int(os.environ.get("NUMFORMER_SEEDS", "3")))
