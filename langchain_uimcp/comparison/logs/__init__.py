"""Reads the logs that users have into conversations."""
