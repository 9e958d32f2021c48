"""What keeps the course true: see "Changing the course" in tutorials/README.md."""
