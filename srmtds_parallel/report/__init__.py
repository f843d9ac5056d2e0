"""Each command's report for people, and the progress bar."""
