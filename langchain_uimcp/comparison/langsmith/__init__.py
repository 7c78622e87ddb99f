"""Reads projects from LangSmith, and uploads experiments to it."""
