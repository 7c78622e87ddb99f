"""Nothing that a plain install brings in is under a licence of the GPL family."""

import re
import tomllib
from importlib.metadata import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

GPL_FAMILY = re.compile(r"GPL|General Public Licen[cs]e|\bGNU\b", re.IGNORECASE)


def licences(requirements):
    """Returns the declared licence of each package that `requirements` install on this platform."""
    found, seen = {}, set()
    pending = [(Requirement(each), "") for each in requirements]
    while pending:
        requirement, asked_by_extra = pending.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": asked_by_extra}):
            continue
        facts = metadata(requirement.name)
        found[facts["Name"]] = declared_licence(facts)
        for extra in {"", *requirement.extras}:
            if (facts["Name"], extra) not in seen:
                seen.add((facts["Name"], extra))
                pending += [(Requirement(each), extra) for each in facts.get_all("Requires-Dist", [])]
    return found


def declared_licence(facts):
    # `License` may hold a whole text, which can mention other licences further down.
    title = facts.get("License", "").strip()[:200]
    classifiers = [each for each in facts.get_all("Classifier", []) if each.startswith("License ::")]
    return " ".join([facts.get("License-Expression", ""), title, *classifiers]).strip()


def unacceptable(found):
    return {name: text for name, text in found.items() if text in ("", "UNKNOWN") or GPL_FAMILY.search(text)}


def test_no_required_dependency_is_of_the_gpl_family_or_without_a_licence():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    found = licences(project["dependencies"])
    assert len(found) > len(project["dependencies"])
    assert unacceptable(found) == {}


@pytest.mark.parametrize(
    "licence",
    [
        "License: LGPL-3.0",
        "License: GNU GENERAL PUBLIC LICENSE\n        Version 3",
        "License-Expression: MIT AND AGPL-3.0-only",
        "Classifier: License :: OSI Approved :: GNU General Public License v2 (GPLv2)",
        "Summary: names no licence",
    ],
)
def test_the_check_finds_such_a_package_among_a_dependencys_own(tmp_path, monkeypatch, licence):
    packages = {
        "made_top": "License: MIT\nRequires-Dist: made_middle[fast]",
        "made_middle": "License: MIT\nRequires-Dist: made_leaf; extra == 'fast'\nRequires-Dist: made_top\n"
        "Requires-Dist: made_absent; extra == 'other'",
        "made_leaf": licence,
    }
    for name, fields in packages.items():
        (tmp_path / f"{name}-1.dist-info").mkdir()
        (tmp_path / f"{name}-1.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 1\n{fields}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(unacceptable(licences(["made_top"]))) == ["made_leaf"]
