"""Turns measurements into an answer, as text, HTML or JSON."""
