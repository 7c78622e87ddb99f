"""`compare` and `compare_projects`. Start at `api.py`.

`sources.py` finds the conversations, which `log_reader.py` reads with the readers in `logs/`. `runner.py` plays them
with `replay/`, and `report/` says what came of it. `langsmith/` also judges live traffic by its traces.
"""
