"""Reading and writing files, with DuckDB."""
