"""How each type of expression is read."""

from collections.abc import Callable

from tree_sitter import Node

from langchain_uimcp.automation.apps.web_react.scanner.calls import read_call
from langchain_uimcp.automation.apps.web_react.scanner.js_syntax import (
    FUNCTIONS,
    JSX,
    first,
    jsx_text,
    parts,
    unescape,
    without_entities,
)
from langchain_uimcp.automation.apps.web_react.scanner.js_values import (
    MAX_ITEMS,
    MAX_TEXT,
    UNKNOWN,
    Class,
    Evaluator,
    Function,
    Items,
    Jsx,
    Record,
    Rows,
    Scalar,
    Scope,
    Text,
    Unknown,
    Value,
    concat,
    literal,
    merged,
    one_of,
    options,
    truth,
)


def _number(run: Evaluator, node: Node, scope: Scope) -> Value:
    try:
        return float(scope.module.word(node))
    except ValueError:
        return UNKNOWN


def _string(run: Evaluator, node: Node, scope: Scope) -> Value:
    if node.end_byte - node.start_byte > MAX_TEXT:
        return UNKNOWN
    return unescape(scope.module.text(node)[1:-1])


def _template(run: Evaluator, node: Node, scope: Scope) -> Value:
    values = []
    for part in parts(node):
        if part.type == "template_substitution":
            values.append(run.evaluate(first(part), scope))
        else:
            values.append(unescape(scope.module.text(part)))
    return concat(values)


def _ternary(run: Evaluator, node: Node, scope: Scope) -> Value:
    return one_of([run.evaluate(branch, scope) for branch in possible_branches(run, node, scope)])


def possible_branches(run: Evaluator, node: Node, scope: Scope) -> list[Node | None]:
    """Return the branches of an `if` or a `?:` that may be taken, and rule out the other."""
    holds = truth(run.evaluate(node.child_by_field_name("condition"), scope))
    consequence, alternative = node.child_by_field_name("consequence"), node.child_by_field_name("alternative")
    if holds is None:
        return [consequence, alternative]
    if holds:
        run.rule_out(alternative, scope)
        return [consequence]
    run.rule_out(consequence, scope)
    return [alternative]


def _binary(run: Evaluator, node: Node, scope: Scope) -> Value:
    operator = scope.module.word(node.child_by_field_name("operator"))
    left, other = run.evaluate(node.child_by_field_name("left"), scope), node.child_by_field_name("right")
    if operator in ("&&", "||", "??"):
        results, goes_on = _short_circuit(operator, left)
        if goes_on:
            results.append(run.evaluate(other, scope))
        else:
            run.rule_out(other, scope)
        return one_of(results)
    right = run.evaluate(other, scope)
    if operator == "+" and any(isinstance(each, str | Text) for each in (*options(left), *options(right))):
        return concat((left, right))
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        if operator in ("===", "=="):
            return left == right
        if operator in ("!==", "!="):
            return left != right
    return UNKNOWN


def _short_circuit(operator: str, left: Value) -> tuple[list[Value], bool]:
    """Return what `&&`, `||` or `??` may give from its left side alone, and whether its right side may be reached."""
    holds = truth(left)
    if operator == "??":
        may_be_missing = any(each is None or isinstance(each, Unknown) for each in options(left))
        return [each for each in options(left) if each is not None], may_be_missing
    if operator == "||":
        return [each for each in options(left) if truth(each) is not False], holds is not True
    if holds is None:
        return [False], True
    if holds:
        return [], True
    return [left], False


def _unary(run: Evaluator, node: Node, scope: Scope) -> Value:
    if scope.module.word(node.child_by_field_name("operator")) != "!":
        return UNKNOWN
    holds = truth(run.evaluate(node.child_by_field_name("argument"), scope))
    return UNKNOWN if holds is None else not holds


def _member(run: Evaluator, node: Node, scope: Scope) -> Value:
    key = scope.module.word(node.child_by_field_name("property"))
    value = run.member(run.evaluate(node.child_by_field_name("object"), scope), key)
    if isinstance(value, Unknown) and not value.package and key[:1].isupper():
        return run.assigned(scope.module, scope.module.word(node))
    return value


def _subscript(run: Evaluator, node: Node, scope: Scope) -> Value:
    owner = run.evaluate(node.child_by_field_name("object"), scope)
    key = run.evaluate(node.child_by_field_name("index"), scope)
    if isinstance(key, float) and key.is_integer():
        return run.member(owner, int(key))
    if literal(key):
        return run.member(owner, literal(key))
    if isinstance(owner, Record) and not owner.open:
        return one_of([*owner.fields.values(), None])
    return UNKNOWN


def _array(run: Evaluator, node: Node, scope: Scope) -> Value:
    values: list[Value] = []
    for part in parts(node):
        if part.type == "spread_element":
            spread = run.evaluate(first(part), scope)
            if isinstance(spread, Items):
                values += spread.values
            else:
                values.append(Rows(UNKNOWN))
        else:
            values.append(run.evaluate(part, scope))
        if len(values) > MAX_ITEMS:
            return UNKNOWN
    return Items(tuple(values))


def _object(run: Evaluator, node: Node, scope: Scope) -> Value:
    """Read an object, or the body of a class or an enum."""
    entries: list[Value] = []
    for part in parts(node):
        key = part.child_by_field_name("key") or part.child_by_field_name("name") or part
        if part.type == "spread_element":
            entries.append(run.evaluate(first(part), scope))
            continue
        if key.type == "computed_property_name":
            name = literal(run.evaluate(first(key), scope))
        else:
            name = scope.module.word(key)
        value = run.evaluate(part.child_by_field_name("value") or part, scope)
        entries.append(Record({name: value}) if name else UNKNOWN)
    return _merged(run, entries)


def _merged(run: Evaluator, entries: list[Value]) -> Record:
    run.spend(sum(len(entry.fields) // 20 for entry in entries if isinstance(entry, Record)))
    return merged(entries)


def _class(run: Evaluator, node: Node, scope: Scope) -> Value:
    body = node.child_by_field_name("body")
    return Class(body, scope) if body else UNKNOWN


def _jsx(run: Evaluator, node: Node, scope: Scope) -> Value:
    module, tag = scope.module, node.child_by_field_name("open_tag") or node
    entries = [_attribute(run, each, scope) for each in tag.children_by_field_name("attribute")]
    run.spend(len(entries) // 3)
    children = _jsx_children(run, node, tag.end_byte, scope)
    if len(children) == 1:
        entries.append(Record({"children": children[0]}))
    elif children:
        entries.append(Record({"children": Items(tuple(children))}))
    name = tag.child_by_field_name("name")
    is_html = name is None or (name.type != "member_expression" and module.word(name)[:1].islower())
    kind = module.word(name) if is_html else run.evaluate(name, scope)
    return Jsx(kind, _merged(run, entries), module.sites[node.id], run.owner)


def _jsx_children(run: Evaluator, node: Node, start: int, scope: Scope) -> list[Value]:
    """Return the texts and values inside an element, whose opening tag ends at the byte `start`."""
    if node.type != "jsx_element":
        return []
    children: list[Value] = []
    for child in node.named_children[1:]:
        if child.type in JSX or child.type in ("jsx_expression", "jsx_closing_element"):
            if text := jsx_text(scope.module.source[start : child.start_byte].decode(errors="replace")):
                children.append(text)
            if child.type in JSX or (child.type == "jsx_expression" and first(child)):
                children.append(run.evaluate(child, scope))
            start = child.end_byte
    return children


def _attribute(run: Evaluator, node: Node, scope: Scope) -> Value:
    if node.type == "jsx_expression":
        return run.evaluate(first(first(node)), scope)
    name, *given = parts(node)
    value: Value = True
    if given and given[0].type == "string":
        text = scope.module.text(given[0])[1:-1]
        value = UNKNOWN if len(text) > MAX_TEXT else without_entities(text)
    elif given:
        value = run.evaluate(given[0], scope)
    return Record({scope.module.word(name): value})


_TRANSPARENT = (
    "parenthesized_expression",
    "jsx_expression",
    "as_expression",
    "satisfies_expression",
    "non_null_expression",
    "await_expression",
)
READERS: dict[str, Callable[[Evaluator, Node, Scope], Value]] = {
    **dict.fromkeys(_TRANSPARENT, lambda run, node, scope: run.evaluate(first(node), scope)),
    **dict.fromkeys(
        ("identifier", "shorthand_property_identifier", "this"),
        lambda run, node, scope: run.lookup(scope.module.word(node), scope),
    ),
    **dict.fromkeys(("null", "undefined", "variable_declarator"), lambda run, node, scope: None),
    **dict.fromkeys(("true", "false"), lambda run, node, scope: node.type == "true"),
    **dict.fromkeys(FUNCTIONS, lambda run, node, scope: Function(scope.module.frames[node.id], scope)),
    **dict.fromkeys(("class", "class_declaration"), _class),
    **dict.fromkeys(("object", "class_body", "enum_body"), _object),
    **dict.fromkeys(JSX, _jsx),
    "string": _string,
    "enum_declaration": lambda run, node, scope: run.evaluate(node.child_by_field_name("body"), scope),
    "assignment_expression": lambda run, node, scope: run.evaluate(node.child_by_field_name("right"), scope),
    "number": _number,
    "template_string": _template,
    "ternary_expression": _ternary,
    "binary_expression": _binary,
    "unary_expression": _unary,
    "member_expression": _member,
    "subscript_expression": _subscript,
    "array": _array,
    "call_expression": read_call,
}
