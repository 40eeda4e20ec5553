"""One HTML file that says which embedding is best on a log, and shows why."""
