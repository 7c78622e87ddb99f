"""What is remembered of each user across conversations."""
