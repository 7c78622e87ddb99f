"""A forked child works, whatever its parent's threads were doing."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

START = """
import faulthandler, os, sys, threading, time, warnings
warnings.simplefilter("ignore", DeprecationWarning)

def fork(work):
    '''The child ends as a worker does, by way of the interpreter's own shutdown.'''
    if (child := os.fork()) == 0:
        faulthandler.dump_traceback_later(90, exit=True)
        print(work(), flush=True)
        sys.exit()
    return child

def join(*children):
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * len(children)
"""

LOCKS = """
from langchain_uimcp._fork import Lock, cached_property, delay_fork

lock, inside, done = Lock(), threading.Event(), []

class Slow:
    @cached_property
    def value(self):
        if not inside.is_set():
            with lock:
                with delay_fork():
                    inside.set()
                    time.sleep(0.2)
                    done.append("whole")
                time.sleep(200)
        return "free"

def child():
    with lock, delay_fork(), delay_fork():
        return Slow().value, *done

threading.Thread(target=lambda: Slow().value, daemon=True).start()
inside.wait()
with Lock():
    join(fork(child))
"""

MOMENTS = """
from langchain_uimcp.schema.tokens import tokenizer
from tests.support.model import Scripted
from tests.support.ways import Agent, demo_catalog

def answer():
    agent.say("Hello", "ainvoke", thread=str(os.getpid()))
    return catalog.search("reimburse the buyer")[0].id, tokenizer().name

catalog = demo_catalog(embeddings="auto")
agent = Agent("middleware", Scripted(), catalog)
children = [fork(answer)]  # while onnxruntime is imported, or the model and the vocabulary load
first_use = threading.Thread(target=catalog.search, args=["merge"])
first_use.start()
while not any(thread.name.startswith("uimcp-embed_") for thread in threading.enumerate()) and first_use.is_alive():
    time.sleep(0.001)
children.append(fork(answer))  # while tools are embedded
first_use.join()
print(answer(), flush=True)
join(*children, fork(answer))
"""

HOOKS = """
import logging
hooks, register = [], os.register_at_fork
os.register_at_fork = lambda **given: (hooks.append(sys._getframe(1).f_globals["__name__"]), register(**given))

def ours():
    return [module for module in hooks if module.startswith("langchain_uimcp")]

from langchain_uimcp import *
print(ours(), logging.getLogger().filters, logging.getLogger("httpx").filters)
with Memory.open(":memory:"), Memory.open(":memory:"):
    print(ours())
"""


def printed(program, **environment):
    command = [sys.executable, "-c", START + program]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_the_one_hook_is_installed_on_first_need_and_not_on_import():
    assert printed(HOOKS) == ["[] [] []", "['langchain_uimcp._fork']"]


def test_a_fork_waits_for_delicate_work_and_frees_other_threads_locks():
    assert printed(LOCKS) == ["('free', 'whole')"]


def test_a_child_searches_by_meaning_whenever_it_was_forked(local_model, tmp_path):
    answers = printed(MOMENTS, UIMCP_CACHE_DIR=str(tmp_path))
    assert len(answers) == 4 and len(set(answers)) == 1 and "billing_refund_payment" in answers[0]
