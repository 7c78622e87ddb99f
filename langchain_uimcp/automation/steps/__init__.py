"""The one path by which an inner step of an app, a macro or a plan is allowed to run. Start at `runner.py`."""
