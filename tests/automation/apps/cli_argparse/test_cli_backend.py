import json
import runpy
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from langchain_uimcp import Catalog, Registry
from langchain_uimcp.automation.apps import cli_argparse
from langchain_uimcp.automation.apps.cli_argparse.command_line import words_for
from langchain_uimcp.automation.apps.model import App
from langchain_uimcp.errors import ActionError, ConfigError
from tests.support import real_app
from tests.support.model import Scripted, find, use
from tests.support.ways import Agent, demo_catalog

ECHOES = {
    "argparse": """
        import argparse, json
        def parse(words=None):
            parser = argparse.ArgumentParser(fromfile_prefix_chars="@")
            parser.add_argument("--top")
            sub = parser.add_subparsers().add_parser("say")
            sub.add_argument("--long")
            sub.add_argument("-s")
            sub.add_argument("--each", action="append")
            sub.add_argument("--pair", nargs=2)
            sub.add_argument("--maybe", nargs="?")
            sub.add_argument("--some", nargs="+")
            sub.add_argument("first")
            sub.add_argument("rest", nargs="*")
            return vars(parser.parse_args(words))
        if __name__ == "__main__":
            print(json.dumps(parse()))
    """,
    "click": """
        import click, json
        @click.group()
        @click.option("--top")
        def cli(top): ...
        @cli.command()
        @click.option("--long")
        @click.option("-s")
        @click.option("--each", multiple=True)
        @click.option("--pair", nargs=2)
        @click.option("--maybe", is_flag=False, flag_value="bare")
        @click.argument("first")
        @click.argument("rest", nargs=-1)
        @click.pass_context
        def say(ctx, **values):
            return values | ctx.parent.params
        def parse(words=None):
            return cli.main(words, standalone_mode=False)
        if __name__ == "__main__":
            print(json.dumps(parse()))
    """,
    "typer": """
        import json, typer
        app = typer.Typer()
        @app.callback()
        def root(top: str = None): ...
        @app.command()
        def say(ctx: typer.Context, first: str, rest: list[str] = typer.Argument(None), long: str = None,
                s: str = typer.Option(None, "-s"), each: list[str] = None, pair: tuple[str, str] = None):
            return ctx.params | ctx.parent.params
        def parse(words=None):
            return app(words, standalone_mode=False)
        if __name__ == "__main__":
            print(json.dumps(parse()))
    """,
}
RUNNER = """
    import argparse, os, subprocess, sys, time
    parser = argparse.ArgumentParser()
    parser.add_argument("code")
    parser.add_argument("--password")
    parser.add_argument("-v", action="count")
    parser.add_argument("--color", action=argparse.BooleanOptionalAction)
    parser.add_argument("--point", nargs=2, type=int)
    args = parser.parse_args()
    exec(args.code)
"""
SPAWN = "open('pid', 'w').write(str(subprocess.Popen(['sleep', '60']).pid));"


class Program:
    def __init__(self, root, name="tool", **given_settings):
        scan = cli_argparse.scan(root, name)
        self.elements = {element.command: element for element in scan.elements}
        self.backend = cli_argparse.connect(App(name, "cli_argparse", str(root), (), scan.settings | given_settings))

    def run(self, command="", /, **arguments):
        return self.backend.run(self.elements[command], arguments, "thread")


def program(folder, source, **given_settings):
    (folder / "tool.py").write_text(dedent(source))
    return Program(folder / "tool.py", **{"cwd": str(folder)} | given_settings)


def installed(package, **given_settings):
    return Program(next(real_app("cli").glob("lib/*/site-packages")) / package, package, **given_settings)


def soon(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def child_is_gone(folder):
    try:
        return psutil.Process(int((folder / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_black_formats_a_file_named_like_an_option(tmp_path):
    (tmp_path / "--check.py").write_text("x = {'a':1}\n")
    black = installed("black", cwd=str(tmp_path), env={"BLACK_CACHE_DIR": str(tmp_path)})
    outcome = black.run(src=["--check.py"], line_length=80, skip_string_normalization=True)
    assert (tmp_path / "--check.py").read_text() == "x = {'a': 1}\n"
    assert "1 file reformatted" in outcome.text


def test_mkdocs_takes_a_parents_option(tmp_path):
    outcome = installed("mkdocs", cwd=str(tmp_path)).run("new", project_directory="-site", main_quiet=True)
    assert (tmp_path / "-site/mkdocs.yml").exists()
    assert outcome.data == {"stdout": "", "stderr": "", "exit_code": 0}


def test_twine_which_picks_its_parser_by_hand(tmp_path):
    twine = installed("twine", cwd=str(tmp_path))
    assert all(param.flags for param in twine.elements[""].params)
    with pytest.raises(ActionError, match="for an option"):
        twine.run("check", dists=["--help"])
    with pytest.raises(ActionError, match=r"(?s)exited with code 1.*Cannot find file.*--help") as caught:
        twine.run("check", dists=["--help"], strict=True)
    assert caught.value.started
    assert "\x1b" not in str(caught.value)


@pytest.fixture(scope="module", params=ECHOES)
def echo(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("echo")
    return program(folder, ECHOES[request.param]), runpy.run_path(str(folder / "tool.py"))["parse"]


TEXT = st.text(max_size=8) | st.text("-=@ sh1.\n", max_size=4) | st.sampled_from(["--help", "--long", "--top=x", "say"])
SINGLE, LISTS = dict.fromkeys(("top", "long", "s", "maybe"), TEXT), st.lists(TEXT, min_size=1, max_size=3)
SEVERAL = {"each": LISTS, "some": LISTS, "rest": LISTS, "pair": st.lists(TEXT, min_size=2, max_size=2)}


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.fixed_dictionaries({"first": TEXT}, optional=SINGLE | SEVERAL))
@example({"first": "", "s": "", "long": "", "top": "", "maybe": ""})
def test_any_text_arrives_intact_or_is_refused(echo, drawn):
    element = echo[0].elements["say"]
    arguments = {name: value for name, value in drawn.items() if name in element.schema["properties"]}
    try:
        words = words_for(element.locator, arguments)
    except ActionError as error:
        values = [each for value in arguments.values() for each in (value if isinstance(value, list) else [value])]
        assert not error.started
        assert any(value.startswith(("-", "@")) or "\0" in value for value in values)
    else:
        parsed = json.loads(json.dumps(echo[1](words)))
        assert {name: value for name, value in parsed.items() if value not in (None, [], False)} == arguments


def test_awkward_text_reaches_a_real_process(echo):
    arguments = {
        "top": "--help",
        "long": "$(id); 'é' \"\n*",
        "s": "-h",
        "each": ["@x", "-"],
        "first": "--long",
        "rest": ["-h"],
    }
    parsed = json.loads(echo[0].run("say", **arguments).data["stdout"])
    assert {name: parsed[name] for name in arguments} == arguments


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"first": "@options.txt"}, "from a file"),
        ({"first": "--"}, "drops"),
        ({"first": "a", "some": ["a", "-b"]}, "for an option"),
        ({"first": "a", "pair": ["a"]}, "2 at a time"),
        ({"first": "a\0"}, "null"),
        ({"rest": ["a"]}, "taken for 'first'"),
        ({"other": "a"}, "no parameter"),
    ],
)
def test_refusals(tmp_path, arguments, reason):
    with pytest.raises(ActionError, match=reason) as caught:
        program(tmp_path, ECHOES["argparse"]).run("say", **arguments)
    assert not caught.value.started


def test_switches_settings_and_closed_input(tmp_path):
    code = "print(args.v, args.color, args.point, os.environ['A'], repr(sys.stdin.read()));"
    code += "print('\\x1b[1mend', file=sys.stderr)"
    tool = program(tmp_path, RUNNER, env={"A": "b"}, command=shlex.join([sys.executable, "tool.py"]))
    assert tool.run(code=code, v=3, color=False, point=[-1, 2]).text == "3 False [-1, 2] b ''\nend"


def test_long_output_keeps_its_ends(tmp_path):
    text = program(tmp_path, RUNNER).run(code="print('start', 'x' * 30_000_000, 'end')").text
    assert (text[:5], text[-3:]) == ("start", "end")
    assert "bytes left out" in text
    assert len(text) < 33_000


@pytest.mark.parametrize("code", ["print(args.password, args)", "print(args.password * 9999)"])
def test_secrets_stay_out_of_errors(tmp_path, code):
    with pytest.raises(ActionError, match=r"(?s)code 3.*\*\*\*") as caught:
        program(tmp_path, RUNNER).run(code=code + "; sys.exit(3)", password="Q\\Z'QZZQ")
    assert not set("QZ") & set(str(caught.value))


def test_a_timeout_ends_the_children_too(tmp_path):
    with pytest.raises(ActionError, match=r"(?s)stopped after 2 s.*so far") as caught:
        program(tmp_path, RUNNER, timeout=2).run(code=SPAWN + "print('so far'); time.sleep(60)")
    assert caught.value.started
    assert soon(lambda: child_is_gone(tmp_path))


def test_a_command_that_succeeds_keeps_its_children(tmp_path):
    tool = program(tmp_path, RUNNER)
    assert tool.run(code=SPAWN + "print('started')").text == "started"
    tool.backend.close()
    assert not child_is_gone(tmp_path)
    psutil.Process(int((tmp_path / "pid").read_text())).kill()


def test_no_child_outlives_a_command_that_fails(tmp_path):
    with pytest.raises(ActionError, match="code 3"):
        program(tmp_path, RUNNER).run(code=SPAWN + "raise SystemExit(3)")
    assert soon(lambda: child_is_gone(tmp_path))


def test_a_relative_folder_stays_the_same_in_a_process_that_starts_elsewhere(tmp_path, monkeypatch):
    program(tmp_path, RUNNER)
    for start in ("first", "second"):
        (tmp_path / start / "data").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / start)
        with Registry(Catalog(embeddings=None), store=tmp_path / "apps.sqlite", grants="tool") as registry:
            if start == "first":
                registry.register_app(tmp_path / "tool.py", cwd="data")
            folder = registry.invoke("tool", "main", {"code": "import os; print(os.getcwd())"}).text
        assert folder == str(tmp_path / "first/data")


@pytest.mark.parametrize("policy", ["auto", "cached", "lean"])
def test_global_options_are_said_once(tmp_path, policy):
    source = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--profile", help="Whose credentials to use")
        commands = parser.add_subparsers()
        commands.add_parser("push").add_argument("branch")
        commands.add_parser("pull").add_argument("--depth")
        commands.add_parser("prune")
        print(parser.parse_args())
    """
    program(tmp_path, source)
    model = Scripted(
        script=[find(["tool#push", "tool#pull"]), use("run_opcodes", opcodes='tool#push("trunk", profile="work")')]
    )
    with Registry(demo_catalog(), grants="tool") as registry:
        registry.register_app(tmp_path / "tool.py")
        agent = Agent("middleware", model, registry.catalog, policy=policy)
        agent.say("Go ahead")
    lines = [line for message in model.seen[1].messages for line in message.text.splitlines()]
    assert sum("profile" in line for line in lines if not line.startswith("tool#main")) == 1
    assert any(line.startswith("tool#pull(depth") for line in lines)
    assert "profile='work'" in agent.results()[-1].text


def test_no_child_outlives_our_own_killing(tmp_path):
    program(tmp_path, RUNNER)
    command = SPAWN + "import signal; time.sleep(0.3); os.kill(os.getppid(), signal.SIGKILL); time.sleep(60)"
    ours = f"""from langchain_uimcp import Catalog, Registry
registry = Registry(Catalog(embeddings=None), grants="tool")
registry.register_app("tool.py")
registry.invoke("tool", "main", {{"code": {command!r}}})"""
    assert subprocess.run([sys.executable, "-c", ours], cwd=tmp_path).returncode == -9
    assert soon(lambda: child_is_gone(tmp_path))


def test_close_ends_a_running_command(tmp_path):
    tool = program(tmp_path, RUNNER)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(tool.run, code=SPAWN + "open('ready', 'w'); time.sleep(60)")
        assert soon((tmp_path / "ready").exists)
        tool.backend.close()
        assert running.exception(10).started
    assert soon(lambda: child_is_gone(tmp_path))


def test_a_checkout_runs_from_its_source_and_not_as_a_namesake(tmp_path):
    (tmp_path / "src/app").mkdir(parents=True)
    (tmp_path / "src/app/__init__.py").write_text(
        "import argparse\ndef main():\n argparse.ArgumentParser().parse_args()\n print('ours')"
    )
    (tmp_path / "pyproject.toml").write_text("[project.scripts]\ntrue = 'app:main'")
    (tmp_path / "app.py").write_text("print('a file in the working folder')")
    assert Program(tmp_path, cwd=str(tmp_path)).run().text == "ours"


@pytest.mark.parametrize("bad", [{"timeout": 0}, {"command": "'"}, {"command": []}, {"env": {"A": 1}}, {"url": ""}])
def test_bad_settings(tmp_path, bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        program(tmp_path, RUNNER, **bad)


@pytest.mark.parametrize("name", ["command", "cwd"])
def test_a_missing_program_or_folder(tmp_path, name):
    with pytest.raises(ActionError, match=name) as caught:
        program(tmp_path, RUNNER, **{name: str(tmp_path / "missing")}).run(code="")
    assert not caught.value.started
