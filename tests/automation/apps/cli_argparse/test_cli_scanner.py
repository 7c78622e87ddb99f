import json
import time
from dataclasses import asdict
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from langchain_uimcp.automation.apps import cli_argparse
from langchain_uimcp.automation.apps.cli_argparse import scanner
from tests.support import real_app, shared

PARSER = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--first')\n"
MAIN = (
    "import argparse\ndef main():\n    p = argparse.ArgumentParser()\n    p.add_argument('--%s')\n    p.parse_args()\n"
)
GUARD = "if __name__ == '__main__':\n    main()\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    return folder


def scan(folder, source):
    return cli_argparse.scan(write(folder, {"tool.py": source}) / "tool.py", "tool")


def flags(found):
    return {each.command: [flag for param in each.params for flag in param.flags] for each in found.elements}


def params(found, command=""):
    return {param.name: param for each in found.elements if each.command == command for param in each.params}


@pytest.mark.parametrize("name", ["pre-commit", "twine", "flask", "black", "mkdocs", "fastapi-cli"])
def test_real_programs_scan_as_they_run(name):
    truth = json.loads(shared("data/cli/truth.json").read_text())[name]
    root = next(real_app("cli").glob("lib/*/site-packages")) / truth["entry"].split(":")[0].split(".")[0]
    found = cli_argparse.scan(root, name)
    assert {k: set(v) for k, v in flags(found).items()} == {k: set(v) for k, v in truth["commands"].items()}
    assert cli_argparse.detect(root) > 0.5
    assert not found.unreadable
    assert len({each.id for each in found.elements}) == len(found.elements)
    assert str(root.parent) not in json.dumps([found.settings, *map(asdict, found.elements)], allow_nan=False)


def test_argparse_parameters(tmp_path):
    source = """\
        import argparse, enum, os
        class Mode(enum.Enum):
            A = "a"
            B = "b"
        class Switch(argparse.Action):
            def __init__(self, option_strings, dest, **kwargs):
                super().__init__(option_strings, dest, nargs=0, **kwargs)
        parser = argparse.ArgumentParser(description="Does things.\\n\\nAt length.")
        parser.add_argument("-j", "--jobs", type=int, default=2 * 2, help="how many (%(default)s)")
        parser.add_argument("files", nargs="+")
        group = parser.add_argument_group("more").add_mutually_exclusive_group()
        group.add_argument("--mode", choices=[mode.value for mode in Mode], required=True)
        group.add_argument("--color", action=argparse.BooleanOptionalAction, default=True)
        parser.add_argument("-v", action="count", dest="verbosity")
        parser.add_argument("--tag", action="append", choices=["x", *os.listdir()], help=f"in {os.getcwd()}")
        parser.add_argument("--api-token", default="hunter2")
        parser.add_argument("--token-file")
        parser.add_argument("--row", action=Switch)
        parser.add_argument(f"--{os.getlogin()}")
        parser.parse_args()
    """
    found = scan(tmp_path, source)
    (root,), own = found.elements, params(found)
    assert (root.id, root.label, root.help, root.source, root.schema) == (
        "main",
        "tool",
        "[built at run time] Does things.",
        "tool.py:8",
        None,
    )
    assert " ".join(own) == "files jobs mode color verbosity tag api_token token_file row_value args"
    assert (own["files"].many, own["files"].required) == (True, True)
    assert (own["jobs"].type, own["jobs"].default, own["jobs"].help) == ("integer", 4, "how many (4)")
    assert (own["mode"].choices, own["mode"].required) == (("a", "b"), True)
    assert (own["color"].flags, own["color"].default) == (("--color", "--no-color"), True)
    assert (own["verbosity"].type, own["row_value"].type) == ("integer", "boolean")
    assert (own["tag"].many, own["tag"].choices, own["tag"].help) == (True, (), "in …")
    assert (own["api_token"].secret, own["api_token"].default, own["token_file"].secret) == (True, None, False)


def test_subcommands_from_helpers_classes_and_loops(tmp_path):
    files = {
        "app/__init__.py": "",
        "app/__main__.py": """
            import argparse, importlib, pkgutil
            from . import commands
            from .base import Base
            common = argparse.ArgumentParser(add_help=False)
            common.add_argument("--name")
            common.parse_known_args()
            parser = argparse.ArgumentParser(parents=[common])
            subs = parser.add_subparsers()
            for found in pkgutil.iter_modules(commands.__path__):
                importlib.import_module(f".commands.{found.name}", __package__)
            for cls in Base.__subclasses__():
                cls().add(subs, common)
            parser.parse_args()
            argparse.ArgumentParser().add_argument("--later")
        """,
        "app/base.py": """
            class Base:
                def add(self, subs, common):
                    name = type(self).__name__.lower()
                    self.fill(subs.add_parser(name, aliases=[name[0]], parents=[common], help=self.__doc__))
        """,
        "app/commands/__init__.py": "",
        "app/commands/remote.py": """
            from app.base import Base
            class Remote(Base):
                "Manage remotes."
                def fill(self, parser):
                    subs = parser.add_subparsers()
                    for name, extra in {"add": ["fetch"], "drop": []}.items():
                        sub = subs.add_parser(name)
                        for word in extra:
                            sub.add_argument("--%s" % word, **dict(action="store_true"))
        """,
    }
    found = cli_argparse.scan(write(tmp_path, files), "app")
    assert flags(found) == {"": ["--name"], "remote": ["--name"], "remote add": ["--fetch"], "remote drop": []}
    _, remote, add, _ = found.elements
    assert (remote.help, remote.locator["aliases"], add.id) == ("Manage remotes.", ["r"], "remote_add")
    Draft202012Validator.check_schema(add.schema)
    assert list(add.schema["properties"]) == ["fetch", "name", "main_name"]


def test_click(tmp_path):
    source = """
        import click, functools
        def common(function):
            @click.option("--level", type=click.Choice(["a", "b"]), default="a")
            @functools.wraps(function)
            def wrapper(**kwargs):
                return function(**kwargs)
            return wrapper
        class Lazy(click.Group):
            def list_commands(self, ctx):
                return [*super().list_commands(ctx), "late"]
            def get_command(self, ctx, name):
                return click.Command(name, params=[click.Option(["--n"], default=1.5)])
        @click.group(cls=Lazy)
        @click.version_option("1")
        def cli(): ...
        @cli.command()
        @click.option("--shout/--quiet", "-s")
        @click.option("--pin", hide_input=True, prompt=True)
        @click.argument("names", nargs=-1)
        @common
        @functools.partial
        @click.pass_context
        def say_hello_command(**kwargs):
            "Greets."
        cli.add_command(say_hello_command, "hi")
    """
    found = scan(tmp_path, source)
    hello = ["--shout", "-s", "--quiet", "--pin", "--level"]
    assert flags(found) == {"": ["--version"], "say-hello": hello, "late": ["--n"]}
    own = params(found, "say-hello")
    assert (own["pin"].secret, own["pin"].required, own["names"].required) == (True, True, False)
    assert (own["level"].choices, params(found, "late")["n"].type) == (("a", "b"), "number")
    assert (found.elements[1].help, found.settings["entry"]) == ("Greets.", "tool:cli")


def test_typer(tmp_path):
    source = """
        from __future__ import annotations
        import enum, typer
        from typing import Annotated, Optional
        class Size(str, enum.Enum):
            small = "s"
            large = "l"
        Tags = Annotated[Optional[list[str]], typer.Option("--tag", "-t", help="Labels.")]
        app, users = typer.Typer(add_completion=False), typer.Typer()
        app.add_typer(users, name="users", help="People.")
        @users.command()
        def add_one(ctx: typer.Context, name: str, age: int | None = typer.Argument(None), tags: Tags = None,
                    size: "Size" = Size.small, dry_run: bool = False, key: str = typer.Option(..., "-k")): ...
        app()
    """
    found = scan(tmp_path, source)
    options = ["--tag", "-t", "--size", "--dry-run", "--no-dry-run", "-k"]
    assert flags(found) == {"": [], "users": [], "users add-one": options}
    own = params(found, "users add-one")
    assert [name for name, param in own.items() if param.required] == ["name", "key"]
    assert (own["age"].type, own["tag"].many, own["size"].choices, own["size"].default) == (
        "integer",
        True,
        ("s", "l"),
        "s",
    )


@pytest.mark.parametrize(
    "manifest",
    [
        {"pyproject.toml": "\ufeff[project.scripts]\r\nmy-app = 'app.cli:main'\r\nother = 'app.other:main'"},
        {"pyproject.toml": "[tool.poetry.scripts]\nmy-app = 'app.cli:main'"},
        {"setup.cfg": "[options.entry_points]\nconsole_scripts =\n  # ours\n  my-app = app.cli:main"},
        {"setup.py": "setup(entry_points={'console_scripts': ['my-app=app.cli:main']})"},
        {"src/app-1.dist-info/entry_points.txt": "[console_scripts]\nmy-app = app.cli:main [extra]"},
    ],
)
@pytest.mark.parametrize("root", [".", "src/app"])
def test_the_entry_point_decides(tmp_path, manifest, root):
    files = dict.fromkeys(("src/app/other.py", "tests/test_it.py", "release.py"), MAIN % "no" + GUARD)
    write(tmp_path, files | manifest | {"src/app/__init__.py": "", "src/app/cli.py": MAIN % "yes"})
    found = cli_argparse.scan(tmp_path / root, "my_app")
    assert (flags(found), found.settings["script"]) == ({"": ["--yes"]}, "my-app")


def test_without_an_entry_point_tests_and_scripts_are_passed_over(tmp_path):
    files = dict.fromkeys(("scripts/release.py", "tests/run.py", "docs/conf.py"), MAIN % "no" + GUARD)
    assert cli_argparse.detect(tmp_path) == 0
    assert cli_argparse.detect(write(tmp_path, files)) < 0.5
    found = cli_argparse.scan(write(tmp_path, {"app/__init__.py": "", "app/cli.py": MAIN % "yes"}), "app")
    assert (flags(found), found.settings["entry"]) == ({"": ["--yes"]}, "app.cli:main")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_source_as_people_save_it(tmp_path, encoding):
    source = f"# coding: {encoding}\n{PARSER}parser.add_argument('--café')\n".replace("\n", "\r\n")
    root = write(tmp_path, {"TOOL.PY": source.encode(encoding)})
    assert flags(cli_argparse.scan(root, "tool")) == {"": ["--first", "--café"]}


def test_bad_files_are_reported_and_nothing_is_run(tmp_path):
    files = {
        "tool.py": f"import broken\nopen({str(tmp_path / 'ran')!r}, 'w')\n{PARSER}",
        "broken.py": "def (",
        "binary.py": b"\xff\xfa\x00",
        "deep.py": "x = " + "(" * 5000 + ")" * 5000,
        "pyproject.toml": "[project",
    }
    found = cli_argparse.scan(write(tmp_path, files), "tool")
    assert flags(found) == {"": ["--first"]}
    assert set(found.unreadable) == set(files) - {"tool.py"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "hostile",
    [
        "while True: pass",
        "def f(): f(); f(); f(); f()\nf()",
        "for a in range(4000):\n for b in range(4000):\n  for c in range(10**12): pass",
        "s = 'ab'\nfor _ in range(99): s = s + s; s = s.replace('a', s); s = f'{s}{s}'",
        "a = b = (1,)\nfor _ in range(99): a = (a, a); b = (b, b)\na == b; {a: 1}; a in [b]; sorted([a, b]); str(a)",
        "x = 9**9**9, 'a' * 10**10, '%9999999999d' % 1, '{:9999999999}'.format(1), 1 << 10**10",
        "x = " + "+".join(["1"] * 900),
        "p = parser\nfor _ in range(99): p = argparse.ArgumentParser(parents=[p, p])",
        "s = parser.add_subparsers(); s.choices['again'] = parser",
        "parser.add_argument('x', type=float, default=1e999, choices=[parser])",
    ],
)
def test_hostile_source_is_bounded(tmp_path, monkeypatch, hostile):
    monkeypatch.setattr(scanner, "_STEPS_PER_RUN", 30_000)
    began = time.process_time()
    found = scan(tmp_path, PARSER + hostile)
    assert time.process_time() - began < 3
    assert "--first" in flags(found)[""]
    json.dumps([asdict(each) for each in found.elements], allow_nan=False)


VALUES = st.recursive(
    st.sampled_from(["'--x'", "'y'", "''", "'-a/-b'", "-1", "2", "None", "True", "int", "it", "unknown", "...", "f"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["[{}, {}]", "({}, {})", "{{{}: {}}}", "list[{}, {}]"]), inner, inner
    ),
    max_leaves=3,
)
KEYWORDS = ["nargs", "type", "default", "choices", "help", "action", "dest", "cls", "name", "aliases", "envvar"]
FRAMES = [
    "import argparse\nit = argparse.ArgumentParser()\nit.add_argument(@)\nit.add_subparsers().add_parser(@)",
    "import click\nit = click.Group('it')\nit.command(@)(click.option(@)(click.argument(@)(f)))",
    "import typer\nit = typer.Typer()\ndef g(a=typer.Option(@), b=typer.Argument(@)): ...\nit.command(@)(g)",
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(FRAMES), VALUES, st.dictionaries(st.sampled_from(KEYWORDS), VALUES, max_size=3))
def test_any_declaration_gives_valid_elements(tmp_path_factory, frame, first, named):
    arguments = ", ".join([first, *(f"{name}={value}" for name, value in named.items())])
    found = scan(tmp_path_factory.getbasetemp() / "fuzz", "def f(): ...\n" + frame.replace("@", arguments))
    assert found.elements
    for element in found.elements:
        names = [param.name for param in element.params]
        assert len(set(names)) == len(names)
        assert all(map(str.isidentifier, names))
        json.dumps(asdict(element), allow_nan=False)
