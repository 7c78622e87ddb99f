"""An agent operates the Redux counter in Chromium. It needs the [web] extra, and npm to build that app:

.ci/apps/web apps && python examples/react_app.py apps/web/redux
"""

import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from langchain.agents import create_agent
from scripted_model import TOOLS, OpcodeModel

from langchain_uimcp import Registry, UIMCPMiddleware

if len(sys.argv) != 2:
    sys.exit(__doc__)
server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=f"{sys.argv[1]}/dist"))
threading.Thread(target=server.serve_forever, daemon=True).start()

with Registry(TOOLS, grants=["redux:fill", "redux:click"]) as registry:
    registry.register_app(sys.argv[1], "redux", url=f"http://127.0.0.1:{server.server_port}/")
    model = OpcodeModel(opcodes='redux#set_increment_amount("5"); redux#add_amount; redux#increment_value')
    agent = create_agent(model, middleware=[UIMCPMiddleware(registry.catalog)])
    print(agent.invoke({"messages": "Set the amount to 5, add it, and increment the value."})["messages"][-1].text)
