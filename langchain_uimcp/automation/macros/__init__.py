"""Macros: steps that run with no model, written by hand, recorded, mined or planned. Start at `macros.py`.

The language:  `model.py`, `line.py`, `parser.py`, `variables.py`, `parameters.py`
Running:       `interpreter.py` goes through the lines, `check.py` without effect and `runner.py` for real
Keeping:       `library.py`, `storage.py`, `recall.py`; as tools, `promotion.py` and `macro_tool.py`
Recording:     `record_app.py` from a person; `call_traces.py`, `generalize.py` and `mining.py` from conversations
The planner:   `planner.py`, which calls `plan_drafting.py` for a whole plan and `planning_loop.py` to work in turns

LangGraph stores a dataclass in a graph's state by its module and name. So the values that users are given, such as
`Macro`, `Plan`, `MacroRun` and `GoalRun`, and the dataclasses inside them, must stay in the modules where they are.
"""
