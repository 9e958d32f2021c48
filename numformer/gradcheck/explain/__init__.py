"""From numbers that disagree to where the mistake is, and what kind it is."""
