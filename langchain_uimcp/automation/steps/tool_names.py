"""The names that apps and macros take in a catalog."""

from langchain_uimcp.catalog.spec import LOCAL

RUN = "run_opcodes"  # an ordinary tool, which is there while any app is
OWN_SERVER, MACRO_SERVER = "uimcp", "macros"
RUN_ID = f"{OWN_SERVER}/{RUN}"
RESERVED_SERVERS = frozenset({OWN_SERVER, MACRO_SERVER, LOCAL})
