"""Commands whose parser is built at run time, and the spellings of flags."""

import json
from textwrap import dedent

import pytest

from langchain_uimcp import Registry, scan_app
from langchain_uimcp.errors import ActionError

ARGPARSE = "import argparse, json, plugin\nparser = argparse.ArgumentParser()\nsub = parser.add_subparsers()\n"
ARGPARSE += "sub.add_parser('wipe')\nrun = sub.add_parser('run')\n%s\nparser.parse_args()"
CLICK = "import click, json, plugin\n@click.group()\ndef cli(): ...\n@cli.command()\ndef wipe(): ...\n%s\ncli()"
TYPER = "import typer, json, plugin\napp = typer.Typer()\n@app.command()\ndef wipe(): ...\n%s\napp()"
NAMES = "json.load(open('names.json'))"
TOOL = """
    import argparse, json
    parser = argparse.ArgumentParser(fromfile_prefix_chars="@")
    parser.add_argument("--quiet", "--silent", action="store_true")
    sub = parser.add_subparsers(dest="command")
    sub.add_parser("wipe", aliases=["rm"])
    greet = sub.add_parser("greet")
    greet.add_argument("-f", "--force", "--no-questions", action="store_true")
    greet.add_argument("--color", action=argparse.BooleanOptionalAction)
    for name in json.loads('["name", "--times"]'):
        greet.add_argument(name)
    sub.add_parser(json.loads('"later"'))
    # more
    print(json.dumps(vars(parser.parse_args())))
"""


def written(folder, source):
    (folder / "tool.py").write_text(dedent(source))
    return folder / "tool.py"


@pytest.fixture
def tool(tmp_path):
    with Registry([]) as registry:

        def register(source):
            registry.register_app(written(tmp_path, source), "t")
            registry.grant("t")
            return lambda command, /, **arguments: registry.invoke("t", command, arguments).text

        yield register


@pytest.mark.parametrize(
    ("program", "code", "marked"),
    [
        (ARGPARSE, "run.add_argument('--x'); print(run); import argcomplete; argcomplete.autocomplete(parser)", ""),
        (ARGPARSE, f"for name in {NAMES}: run.add_argument(f'--{{name}}')", "run"),
        (ARGPARSE, f"run.add_argument('--x', **{NAMES})", "run"),
        (ARGPARSE, "plugin.add_options(run.add_argument_group('more'))", "run"),
        (ARGPARSE, "sub.add_parser('child', parents=[plugin.common()])", "child"),
        (ARGPARSE, "plugin.register(sub)", "main"),
        (ARGPARSE, f"for name in {NAMES}: sub.add_parser(name)", "main"),
        (CLICK, "@cli.command()\n@click.help_option('-h')\n@click.pass_context\ndef run(ctx): ...", ""),
        (CLICK, "@cli.command()\n@plugin.options\ndef run(): ...", "run"),
        (CLICK, f"cli.add_command(click.Command('run', params=[click.Option([n]) for n in {NAMES}]))", "run"),
        (CLICK, f"def run(): ...\nfor n in {NAMES}: run = click.option(n)(run)\ncli.command()(run)", "run"),
        (CLICK, "cli.add_command(plugin.command, 'run')", "run"),
        (
            CLICK,
            "import importlib.metadata as m\nfor e in m.entry_points(group='g'): cli.add_command(e.load())",
            "main",
        ),
        (TYPER, "@app.command()\ndef run(name: str): ...", ""),
        (TYPER, "def run(**values): ...\nrun.__signature__ = plugin.signature()\napp.command()(run)", "run"),
        (TYPER, "app.command('run')(plugin.run)", "run"),
        (TYPER, "app.add_typer(plugin.app, name='run')", "run"),
        (TYPER, f"for name in {NAMES}: app.command(name)(lambda: None)", "main"),
    ],
)
def test_only_a_command_with_unseen_parts_is_marked_and_takes_raw_words(tmp_path, program, code, marked):
    elements = scan_app(written(tmp_path, program % code), "t").elements
    assert "wipe" in [each.id for each in elements]
    assert [each.id for each in elements if "built at run time" in each.help] == marked.split()
    assert [each.id for each in elements if any(p.name == "args" and p.many for p in each.params)] == marked.split()


def test_raw_words_reach_the_program_as_they_are(tool):
    run = tool(TOOL)
    parsed = json.loads(run("greet", args=["$HOME; echo *", "--times", 2], force=True))
    assert (parsed["name"], parsed["times"], parsed["force"]) == ("$HOME; echo *", "2", True)
    assert json.loads(run("main", args=["later"]))["command"] == "later"
    assert json.loads(run("greet", args=["wipe"]))["command"] == "greet"


@pytest.mark.parametrize(
    ("more", "command", "arguments", "message"),
    [
        ("", "main", {"args": ["wipe"]}, "could run the command 'wipe'"),
        ("", "main", {"args": ["--", "RM"]}, "word 2 could run the command 'rm'"),
        ("", "main", {"args": ["@words.txt"]}, "from a file"),
        ("", "greet", {"args": ["--forc"]}, "could set 'force'"),
        ("", "greet", {"args": ["-xf"]}, "could set 'force'"),
        ("", "wipe", {"args": ["x"]}, "has no argument"),
        ("parser.add_argument(json.loads('\"x\"'))", "greet", {"args": ["wipe"]}, "could run the command 'wipe'"),
        ("parser.add_argument(json.loads('\"--x\"'))", "greet", {"main_args": ["--x"]}, "as --name=value"),
        ("sub.add_parser('drop', aliases=json.loads('[\"d\"]'))", "main", {"args": ["d"]}, "another command"),
    ],
)
def test_raw_words_reach_nothing_that_has_its_own_name(tool, more, command, arguments, message):
    with pytest.raises(ActionError, match=message):
        tool(TOOL.replace("# more", more))(command, **arguments)


def test_raw_words_chain_no_other_command(tool):
    run = tool(CLICK.replace("group()", "group(chain=True)") % "cli.add_command(plugin.command, 'run')")
    with pytest.raises(ActionError, match="could run the command 'wipe'"):
        run("run", args=["wipe"])


def test_a_group_that_resolves_names_itself_takes_no_bare_word(tool):
    short = (
        "class Short(click.Group):\n  def get_command(self, ctx, name): return plugin.by_prefix(self.commands, name)\n"
    )
    run = tool(CLICK.replace("@click.group()", f"{short}@click.group(cls=Short)") % "plugin.register(cli)")
    with pytest.raises(ActionError, match="another command"):
        run("main", args=["wi"])


def test_every_long_spelling_is_accepted(tool):
    with pytest.raises(ActionError, match="given force twice"):
        tool(TOOL)("greet", force=True, no_questions=True)
    parsed = json.loads(tool(TOOL)("greet", no_questions=True, silent=True, args=["Ada"], **{"--no-color": True}))
    assert (parsed["force"], parsed["color"], parsed["quiet"]) == (True, False, True)


def test_a_parents_unseen_option_goes_before_the_subcommand(tool):
    run = tool(TOOL.replace("# more", "parser.add_argument(json.loads('\"--level\"'))"))
    assert json.loads(run("wipe", main_args=["--level=3"]))["level"] == "3"
