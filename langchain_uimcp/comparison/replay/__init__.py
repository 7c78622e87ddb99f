"""Plays conversations under each strategy, and measures them."""
