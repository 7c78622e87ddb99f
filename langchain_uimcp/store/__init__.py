"""Who is calling, and their versioned records over any LangGraph store."""
