"""How each kind of file becomes a table."""
