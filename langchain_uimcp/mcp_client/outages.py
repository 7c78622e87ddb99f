"""A server that one caller cannot use now, as the model and the app are told of it."""

from dataclasses import dataclass

from langchain_uimcp._compat.graph import runtime


@dataclass(frozen=True)
class Outage:
    server: str
    message: str
    """A sentence that names the server and says what to do. It holds no secret."""
    needs_sign_in: bool = False

    def stream(self) -> None:
        """Tell the app that runs the graph, if there is one, through `stream_mode="custom"`."""
        if running := runtime():
            about = {"server": self.server, "needs_sign_in": self.needs_sign_in, "message": self.message}
            running.stream_writer({"type": "mcp_unavailable", **about})
