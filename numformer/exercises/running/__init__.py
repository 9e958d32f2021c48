"""Running a student's file in a process of its own, which takes notes and gives no marks."""
