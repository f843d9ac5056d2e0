"""Reports for people: tables in a terminal, a progress bar, pages and plots."""
