"""Tool specs, their names and the patterns that select them, where they come from, and search over them."""
