"""Runs Python programs in new processes. Importing LangChain takes seconds, so they are forked from one that has."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


@functools.cache
def _warm_python():
    command = [sys.executable, Path(__file__).with_name("warm_python.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def python(*arguments, **environment):
    arguments, env = list(map(str, arguments)), os.environ | environment
    if sys.platform != "linux" or any(name.startswith("PYTHON") for name in environment):
        return subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", env=env)
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        request = {"arguments": arguments, "env": env, "cwd": str(Path.cwd())}
        print(
            json.dumps(request | {"streams": [os.devnull, out.name, err.name]}), file=_warm_python().stdin, flush=True
        )
        code = int(_warm_python().stdout.readline())
        return subprocess.CompletedProcess(arguments, code, out.read().decode(), err.read().decode())


def output_of(*arguments):
    result = python(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def uimcp(*arguments, **environment):
    return python("-m", "langchain_uimcp", *arguments, **environment)
