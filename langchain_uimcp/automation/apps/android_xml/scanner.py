"""Puts together what an app's manifests, resources and code tell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from langchain_uimcp.automation.apps.android_xml.java_kotlin import Code, without_comments
from langchain_uimcp.automation.apps.android_xml.layouts import Controls
from langchain_uimcp.automation.apps.android_xml.manifest import Activity, read_manifests
from langchain_uimcp.automation.apps.android_xml.resource_links import ResourceLinks
from langchain_uimcp.automation.apps.android_xml.resources import Resources, app_files, unescaped
from langchain_uimcp.automation.apps.android_xml.view_names import MAX_LABEL, folded, short
from langchain_uimcp.automation.apps.android_xml.xml_nodes import Node
from langchain_uimcp.automation.apps.controls import params_for
from langchain_uimcp.automation.apps.element_ids import slug, with_distinct_ids
from langchain_uimcp.automation.apps.model import Element, Scan
from langchain_uimcp.automation.apps.source_tree import SourceTree
from langchain_uimcp.calls.secret_arguments import is_secret_name

_COMPOSE = re.compile(r"@Composable\b|\bsetContent\s*+\{")
_PREFERENCE_KINDS = {
    "": re.compile(r"Category$"),
    "checkbox": re.compile(r"(?:Switch|CheckBox|TwoState)Preference"),
    "button": re.compile(r"MultiSelect"),  # its dialog's checkboxes are live controls
    "select": re.compile(r"(?:List|DropDown)Preference"),
    "input": re.compile(r"EditTextPreference"),
    "slider": re.compile(r"SeekBarPreference"),
}
_DIALOG_BUTTON = re.compile(
    r"\bset(?:(?:Positive|Negative|Neutral)Button\s*+\(|Button\s*+\(\s*+[\w.]*BUTTON_\w++\s*+,)\s*+"
    r"(?:[\w.()!?]{0,80}?get(?:String|Text)\(\s*+)?"
    r'(?:"(?P<text>(?:[^"\\\n$]|\\.){1,200}+)"|(?P<owner>[\w.]{0,120}?)R\.string\.(?P<name>\w++))\s*+[,)]'
)
_PLATFORM_TEXTS = {"ok": "OK", "yes": "OK", "no": "Cancel"}
"""Android's own strings whose text is not their name."""


def scan_tree(tree: SourceTree) -> Scan:
    resources = Resources(tree)
    activities, package = read_manifests(tree, resources)
    sources = {path: tree.read(path) or "" for path in app_files(tree, ".java", ".kt")}
    _report_compose(tree, sources)
    files = [Code(path.stem, source) for path, source in sources.items()]
    screens = {short(each.name) for each in activities} | _activities_in(files)
    links = ResourceLinks(resources, files, screens)
    controls = Controls(resources, links)
    drafts = [_route(activity) for activity in activities]
    added: list[Element] = []
    for resource in sorted(resources.documents):
        kind, _, name = resource.partition("/")
        if kind == "xml":
            added += _preferences(resource, resources, links)
        elif kind in ("layout", "menu"):
            for element in controls.of(resource):
                last_word = slug(element.locator["id"][-20:]).rpartition("_")[2]  # a long id was cut short
                drafts.append((element, (name, element.kind, element.label, last_word)))
    elements = with_distinct_ids(drafts)
    added += _dialog_buttons({tree.name(path): source for path, source in sources.items()}, resources)
    # A preference gives way to a view of its name, whose id may be in a stored grant or approval rule.
    taken = {each.id.partition(".")[0] for each in elements}
    for index, element in enumerate(added):
        if element.id in taken:
            added[index] = replace(element, id=f"{element.id}.setting")
    elements += with_distinct_ids((each, (each.label,)) for each in added)
    return Scan(elements, tree.unreadable, {"package": package} if package else {})


def _report_compose(tree: SourceTree, sources: Mapping[Path, str]) -> None:
    """Report one file for all that use Compose, since an app may have hundreds."""
    paths = [
        path for path, text in sources.items() if _COMPOSE.search(text) and _COMPOSE.search(without_comments(text))
    ]
    if paths:
        who = f"it and {len(paths) - 1} more use" if paths[1:] else "it uses"
        fix = "On the device, _look lists them, and they can be run by label"
        tree.report(paths[0], f"{who} Jetpack Compose, whose controls a scan cannot see. {fix}")


def _activities_in(files: Sequence[Code]) -> set[str]:
    """Return the activities that code defines, since a library may leave them for its host's manifest to declare."""
    bases = {each.name: each.base for code in files for each in code.classes}
    return {name for name, base in bases.items() if base.endswith("Activity")} - set(bases.values())


def _route(activity: Activity) -> tuple[Element, Sequence[str]]:
    name = short(activity.name)
    element = Element(
        slug(name),
        name,
        "route",
        source=activity.source,
        help=activity.title,
        leads_to=name,
        locator={"activity": activity.name},
    )
    return element, activity.name.split(".")[-2::-1]


def _preferences(resource: str, resources: Resources, links: ResourceLinks) -> Iterator[Element]:
    """Yield the entries of a preference screen. On a device, each is a row of a list, known by its title."""
    seen = set()
    for document in resources.documents[resource]:
        for node in document.root.walk():
            title, kind = resources.text(node, "title"), _preference_kind(node, links)
            name = resources.text(node, "key") or title
            if node.parent and title and kind and name not in seen:
                seen.add(name)
                secret = "password" in resources.attribute(node, "inputType").lower() or is_secret_name(title)
                yield Element(
                    slug(name),
                    title[:MAX_LABEL],
                    kind,
                    params_for(kind, choices=resources.choices(node), secret=secret)[:1],
                    screens=links.screens(resource),
                    source=f"{document.path}:{node.line}",
                    locator={"id": "", "texts": [title], "preference": True},
                )


def _preference_kind(node: Node, links: ResourceLinks) -> str:
    names = reversed(links.lineage(node.tag))
    kind = next(
        (kind for name in names for kind, pattern in _PREFERENCE_KINDS.items() if pattern.search(name)), "button"
    )
    if kind == "button" and node.get("selectable") == "false":
        return ""
    return kind


def _dialog_buttons(sources: Mapping[str, str], resources: Resources) -> Iterator[Element]:
    """Yield the buttons that code gives to alert dialogs: one for each text, as nothing else tells them apart."""
    seen = set()
    for path, source in sources.items():
        if "Button" not in source:
            continue
        code = without_comments(source)
        for match in _DIALOG_BUTTON.finditer(code):
            if (text := _button_text(match, resources)) and "%" not in text and folded(text) not in seen:
                seen.add(folded(text))
                line = code.count("\n", 0, match.start()) + 1
                yield Element(
                    slug(f"dialog {text}"),  # so that it takes the id of no button in a layout
                    text[:MAX_LABEL],
                    "button",
                    source=f"{path}:{line}",
                    help=f"{text[:MAX_LABEL]}, in a dialog",
                    locator={"id": "", "texts": [text], "dialog": True},
                )


def _button_text(match: re.Match[str], resources: Resources) -> str:
    if match["text"]:
        return unescaped(match["text"])
    if match["owner"] == "android.":
        return _PLATFORM_TEXTS.get(match["name"]) or resources.resolved(f"@android:string/{match['name']}")
    return resources.resolved(f"@string/{match['name']}")
