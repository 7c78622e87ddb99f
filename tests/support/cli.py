import os
import subprocess
import sys


def uimcp(*arguments, **environment):
    command = [sys.executable, "-m", "langchain_uimcp", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | environment, timeout=300)
