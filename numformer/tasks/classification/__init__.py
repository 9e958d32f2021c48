"""Learning which label a text has."""
