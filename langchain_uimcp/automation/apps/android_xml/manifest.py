"""Finds an app's activities, and the package under which it is installed."""

import re
from dataclasses import dataclass

from langchain_uimcp.automation.apps.android_xml.resources import Document, Resources, app_files
from langchain_uimcp.automation.apps.source_tree import SourceTree

CLASS_NAME = re.compile(r"\.?[^\W\d][\w$]*+(?:\.[^\W\d][\w$]*+)*+")
_COMMENT = re.compile(r"(?<!\S)(?://.*|/\*[\s\S]*?(?:\*/|\Z))")
_LIBRARY = re.compile(r"android[.-]?library", re.IGNORECASE)


@dataclass(frozen=True)
class Activity:
    name: str
    """The class's name: in full, or from a dot where the package is unknown."""
    title: str
    source: str


def read_manifests(tree: SourceTree, resources: Resources) -> tuple[list[Activity], str]:
    """Return the app's activities, and its package.
    The package is empty for a library, which runs under that of its host, and for a folder of several apps.
    """
    scripts = {
        tree.name(path).removesuffix(path.name): _COMMENT.sub("", tree.read(path) or "")
        for path in app_files(tree, "build.gradle", "build.gradle.kts")
    }
    activities: dict[str, Activity] = {}
    packages = set()
    for manifest in resources.manifests:
        module = max((folder for folder in scripts if manifest.path.startswith(folder)), key=len, default=None)
        script = "" if module is None else scripts[module]
        namespace = manifest.root.get("package") or _setting(script, "namespace")
        if application_id := _setting(script, "applicationId"):
            packages.add(application_id)
        elif CLASS_NAME.fullmatch(namespace) and not _LIBRARY.search(script) and not _in_archive(tree, manifest):
            packages.add(namespace)
        for node in manifest.root.walk():
            name = node.get("name")
            if "." not in name:
                name = f".{name}"
            if name.startswith("."):
                name = namespace + name
            if node.tag == "activity" and CLASS_NAME.fullmatch(name) and node.get("tools:node") != "remove":
                source = f"{manifest.path}:{node.line}"
                activities.setdefault(name, Activity(name, resources.text(node, "label"), source))
    package = packages.pop() if len(packages) == 1 else ""
    return list(activities.values()), package


def _setting(script: str, name: str) -> str:
    found = re.search(rf"""\b{name}[\s=(]++["']([\w.]++)["']""", script)
    return found[1] if found else ""


def _in_archive(tree: SourceTree, manifest: Document) -> bool:
    """Return whether a manifest is an unpacked `.aar`'s, which has `R.txt` beside it and a copy in `aapt/`."""
    folder = (tree.folder / manifest.path).parent
    if folder.name == "aapt":
        folder = folder.parent
    return (folder / "R.txt").exists()
