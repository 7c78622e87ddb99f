"""From a view and a history to what the model is sent. Start at `build.py`."""
