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
    """In full, or from a dot where the package is unknown."""
    title: str
    source: str


def read_manifests(tree: SourceTree, resources: Resources) -> tuple[list[Activity], str]:
    """The package is empty for a library, which runs under that of its host, and for a folder of several apps."""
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
            name = node.get("name") if "." in node.get("name") else "." + node.get("name")
            name = namespace + name if name.startswith(".") else name
            if node.tag == "activity" and CLASS_NAME.fullmatch(name) and node.get("tools:node") != "remove":
                source = f"{manifest.path}:{node.line}"
                activities.setdefault(name, Activity(name, resources.text(node, "label"), source))
    return list(activities.values()), packages.pop() if len(packages) == 1 else ""


def _setting(script: str, name: str) -> str:
    found = re.search(rf"""\b{name}[\s=(]++["']([\w.]++)["']""", script)
    return found[1] if found else ""


def _in_archive(tree: SourceTree, manifest: Document) -> bool:
    """An unpacked `.aar` has its symbols beside its manifest, and a second manifest one folder down."""
    folder = (tree.folder / manifest.path).parent
    return ((folder.parent if folder.name == "aapt" else folder) / "R.txt").exists()
