"""Who may use what: patterns, the caller, and the view that they give of a catalog."""
