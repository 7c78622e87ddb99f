"""What the components of UI kits come to in HTML. Most kits agree on names, so one table serves them all."""

import re

from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    UNKNOWN,
    Items,
    Jsx,
    Record,
    Unknown,
    Value,
    concat,
    literal,
    merged,
    truth,
)
from langchain_uimcp.automation.apps.web_react.scanner.tags import FIELD, FOREIGN, SELECT_PART, Tag

_Markup = tuple[str, dict[str, Value]]


def _table(*rows: tuple[str, str, dict[str, Value]]) -> dict[str, _Markup]:
    return {name: (tag, props) for names, tag, props in rows for name in names.split()}


_COMMON = _table(
    ("Button IconButton LoadingButton Fab ButtonBase ActionIcon UnstyledButton CloseButton", "button", {}),
    ("ToggleButton Toggle ListItemButton CardActionArea MenuButton AccordionButton AccordionSummary", "button", {}),
    ("AccordionControl DropdownToggle DialogClose AlertDialogAction AlertDialogCancel FloatButton", "button", {}),
    ("DialogTrigger AlertDialogTrigger PopoverTrigger DropdownMenuTrigger MenuTrigger", "button", {}),
    ("AccordionTrigger CollapsibleTrigger DrawerTrigger DrawerClose", "button", {}),
    ("Link NavLink Anchor NavbarBrand TypographyLink NavigationMenuLink BreadcrumbLink", "a", {"role": "link"}),
    ("Input TextInput TextField InputBase OutlinedInput FilledInput NumberInputField", "input", {}),
    ("DatePicker TimePicker DateTimePicker DesktopDatePicker DateField TimeField DateTimeField DateInput", "input", {}),
    ("PasswordInput InputPassword", "input", {"type": "password"}),
    ("InputSearch", "input", {"type": "search"}),
    ("InputNumber NumberInput", "input", {"type": "number"}),
    ("Textarea TextArea InputTextArea TextareaAutosize", "textarea", {}),
    ("Checkbox", "input", {"type": "checkbox"}),
    ("Switch", "input", {"type": "checkbox", "role": "switch"}),
    ("Radio RadioButton RadioGroupItem", "input", {"type": "radio"}),
    ("Select NativeSelect FormSelect NativeSelectField", "select", {}),
    ("SelectTrigger SelectValue", SELECT_PART, {}),
    ("Option SelectOption SelectItem", "option", {}),
    ("MenuItem DropdownMenuItem ContextMenuItem MenubarItem", "div", {"role": "menuitem"}),
    ("Tab TabsTab TabsTrigger", "button", {"role": "tab"}),
    ("Form", "form", {}),
    ("Label FormLabel InputLabel FieldLabel FormControlLabel", "label", {}),
)
_ROUTER = _table(("Link NavLink", "a", {"role": "link"}), ("Form", "form", {}))
_ADMIN = _table(
    ("TextInput", "input", {}),
    ("NumberInput", "input", {"type": "number"}),
    ("PasswordInput", "input", {"type": "password"}),
    ("SelectInput", "select", {}),
    ("Button", "button", {}),
    ("Link", "a", {"role": "link"}),
)
_BY_KIT: dict[str, dict[str, _Markup]] = {
    "antd": _COMMON | _table(("FormItem", FIELD, {})),
    "@chakra-ui": _COMMON
    | _table(
        ("FormControl Field", FIELD, {}),
        ("Switch", "input", {"type": "checkbox"}),
        ("NumberInput NativeSelect", FOREIGN, {}),
        ("NumberInputField NumberInputInput", "input", {"role": "spinbutton"}),
    ),
    "@headlessui": _COMMON | _table(("Field", FIELD, {})),
    "@mantine": _COMMON | _table(("NumberInput", "input", {}), ("Select", "select", {"role": "textbox"})),
    "react-bootstrap": _COMMON
    | _table(
        ("FormGroup FloatingLabel", FIELD, {}),
        ("FormControl", "input", {}),
        ("FormCheck FormSwitch", "input", {"type": "checkbox"}),
        ("DropdownItem NavDropdownItem", "button", {}),
    ),
    "formik": _table(("Field FastField", "input", {}), ("Form", "form", {})),
    "react-admin": _ADMIN,
    "@remix-run": _ROUTER,
    "@tanstack": _ROUTER,
    "react-router": _ROUTER,
    "react-router-dom": _ROUTER,
    "wouter": _ROUTER,
}
_ITEM_ROLES = {"Menu": "menuitem", "Dropdown": "menuitem", "Tabs": "tab"}
_ICONS = re.compile(r"icon|lucide|fontawesome|feather|\.svg")


def kit_of(component: Unknown) -> str:
    if component.package.startswith("@material-ui"):
        return "@mui"
    return component.package.partition("/")[0]


def component_name(component: Unknown) -> str:
    """Return one name for a component however it was imported: `Tabs.Trigger` is `TabsTrigger`."""
    name, last = component.path.replace(".", ""), component.package.rpartition("/")[2]
    if component.package.startswith("@radix-ui/react-"):
        family = last.removeprefix("react-").title().replace("-", "")
        if not name.startswith(family):
            name = family + name
    elif component.package == "next/link":
        name = "Link"
    elif component.package.startswith(("@mui", "@material-ui", "react-bootstrap")) and last[:1].isupper():
        is_renamed_default = not name.startswith(last) and "." not in component.path
        if is_renamed_default:
            name = last
    return name.removesuffix("Root")


def as_html(component: Unknown, jsx: Jsx, mui_version: int) -> Tag:
    """Return the tag that a kit's component comes to. Its content is left in `props["children"]`."""
    kit, name, props = kit_of(component), component_name(component), dict(jsx.props.fields)
    if _ICONS.search(component.package) or (name.endswith("Icon") and name != "ActionIcon"):
        label = UNKNOWN if kit == "@ant-design" else None  # each of those has an aria-label
        return Tag("span", props | {"children": label, "icon": component}, jsx, kit or name)
    if tag_name := re.fullmatch(r"(?:motion|m|animated)\.([a-z\d]+)", component.path):
        return Tag(tag_name[1], props, jsx)
    tag, implied = _BY_KIT.get(kit, _COMMON).get(name, (FOREIGN, {}))
    props = implied | props
    tag = literal(props.get("component") or props.get("as")) or tag
    if kit == "@mui":
        tag = _mui(name, tag, props, jsx, mui_version)
    elif kit == "antd":
        _antd(name, props, jsx)
    elif kit == "react-admin" and tag != FOREIGN:
        _admin(tag, props)
    elif kit == "react-bootstrap" and name == "Tab":
        title = Jsx("button", Record({"role": "tab", "children": props.get("title")}), jsx.site, jsx.owner)
        return Tag(FOREIGN, {"children": Items((title, props.get("children")))}, jsx, kit)
    if tag in ("button", FOREIGN) and "role" not in props and (props.get("href") or props.get("to")):
        is_link = tag == "button" or "component" in props or "as" in props
        if is_link and not name.endswith("Redirect"):
            tag = "a"
    if tag in ("button", "a") and "children" not in props:
        props["children"] = props.get("label")
    return Tag(tag, props, jsx, kit or name)


def _mui(name: str, tag: str, props: dict[str, Value], jsx: Jsx, version: int) -> str:
    """Change a Material UI component's props to those of its markup, and return its tag's name."""
    if name == "FormControlLabel":
        props["children"] = Items((props.pop("control", None), props.pop("label", None)))
    elif name == "ListItemText":
        props.setdefault("children", Items((props.pop("primary", None), " ", props.pop("secondary", None))))
    elif name == "Chip":
        props["children"] = props.pop("label", None)
        return "button" if props.get("onClick") else tag
    elif name == "Switch" and version < 7:
        del props["role"]
    elif name == "Tooltip" and isinstance(child := props.get("children"), Jsx) and not props.get("describeChild"):
        if isinstance(title := props.get("title"), str | Unknown):
            named = merged([Record({"aria-label": title}), child.props])
            props["children"] = Jsx(child.type, named, child.site, child.owner)
    elif name == "ListItem" and props.get("button"):
        return "button"
    if tag in ("input", "select"):
        props.pop("data-testid", None)  # it goes to the box around the field
        slots = merged([props.get("slotProps")]).fields
        props |= merged([props.pop("inputProps", None), slots.get("input"), slots.get("htmlInput")]).fields
        props.setdefault("aria-labelledby", props.get("labelId"))
    if name == "TextField" and truth(props.get("select")):
        return "select"
    return tag


def _antd(name: str, props: dict[str, Value], jsx: Jsx) -> None:
    if name == "Button":
        props["type"] = props.get("htmlType", "button")
        props["children"] = Items((props.pop("icon", None), props.get("children")))
    elif name == "FormItem" and props.get("label"):
        props["label"] = concat((UNKNOWN, props["label"], UNKNOWN))  # its styles add a star and a colon
    elif name in _ITEM_ROLES:
        items = merged([props.get("menu"), Record(props)]).fields.get("items")
        if not isinstance(items, Items):
            return
        entries = [each.fields for each in items.values if isinstance(each, Record) and "label" in each.fields]
        content: list[Value] = [props.get("children")]
        for entry in entries:
            own = Record({"role": _ITEM_ROLES[name], "children": entry["label"]})
            content += Jsx(Unknown("MenuItem", "antd"), own, jsx.site, jsx.owner), entry.get("children")
        props["children"] = Items(tuple(content))
        props.pop("items", None)
        props.pop("menu", None)


def _admin(tag: str, props: dict[str, Value]) -> None:
    """Change the props of a react-admin component, whose label is translated or made from its field's name."""
    wording = literal(props.get("label")) or literal(props.get("source"))
    props["label"] = Unknown(wording=wording)
    if tag in ("input", "select"):
        props.setdefault("name", props.get("source"))
