"""What every part needs and no chapter teaches: checks, errors, files and threads."""
