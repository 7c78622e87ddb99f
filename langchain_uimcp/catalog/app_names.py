"""The names that apps and macros take in a catalog, and the definition of the tool that runs opcodes."""

import re

from langchain_uimcp.catalog.spec import LOCAL
from langchain_uimcp.schema.walk import Json

RUN = "run_opcodes"  # an ordinary tool, which is there while any app is
OWN_SERVER, MACRO_SERVER = "uimcp", "macros"
RUN_ID = f"{OWN_SERVER}/{RUN}"
RESERVED_SERVERS = frozenset({OWN_SERVER, MACRO_SERVER, LOCAL})
RUNNER_TEXT = (
    'Run app opcodes in order, as in: app#name("text"); app#save. In a list, add row=2 or row="whole cell". '
    "It returns what changed. Where an app has a screen, app#_look reads it."
)
RUNNER_SCHEMA: Json = {"type": "object", "properties": {"opcodes": {"type": "string"}}, "required": ["opcodes"]}
WORD = re.compile(r"\w[\w.-]*+")


def app_name(text: str) -> str:
    """Turn any text into a name that an opcode can start with."""
    name = "_".join(WORD.findall(text)).strip("._-") or "app"
    return f"{name}_app" if name.casefold() in RESERVED_SERVERS else name
