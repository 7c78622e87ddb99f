"""Who may use what: the view that one caller has of a catalog."""
