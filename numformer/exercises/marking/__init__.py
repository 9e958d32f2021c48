"""From the notes of a run to marks, and from marks to feedback."""
