"""The `uimcp` command."""
