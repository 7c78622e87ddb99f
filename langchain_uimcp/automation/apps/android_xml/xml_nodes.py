"""Parses XML into nodes that know their line, with no entities and a bounded depth."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl, Locator

from defusedxml import DefusedXmlException
from defusedxml.sax import parseString

MAX_DEPTH = 200


class MarkupError(ValueError):
    """A document cannot be read as XML. The message says why."""


@dataclass(eq=False)
class Node:
    tag: str
    attributes: dict[str, str]
    """The attributes without their prefix, except that those for the layout editor start with `tools:`."""
    line: int
    parent: "Node | None" = field(default=None, repr=False)
    content: list["Node | str"] = field(default_factory=list, repr=False)

    @property
    def children(self) -> list["Node"]:
        return [each for each in self.content if isinstance(each, Node)]

    @property
    def text(self) -> str:
        return "".join(each if isinstance(each, str) else each.text for each in self.content)

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent


def parse(data: bytes) -> Node:
    builder = _Builder()
    try:
        parseString(data, builder, forbid_dtd=True)
    except DefusedXmlException:
        raise MarkupError("it has a DOCTYPE or entities, which are refused: write their values in place") from None
    except SAXParseException as error:
        raise MarkupError(f"line {error.getLineNumber()}: not valid XML ({error.getMessage()})") from None
    except MarkupError:
        raise
    except (LookupError, ValueError):
        raise MarkupError("its encoding cannot be read: save it as UTF-8") from None
    return builder.open[0].children[0]


class _Builder(ContentHandler):
    def __init__(self) -> None:
        super().__init__()
        self.open = [Node("", {}, 0)]
        self._place = Locator()
        self._tools_prefix = "tools"

    def setDocumentLocator(self, locator: Locator) -> None:
        self._place = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if len(self.open) > MAX_DEPTH:
            raise MarkupError(f"it is nested over {MAX_DEPTH} deep")
        attributes = {}
        for key, value in attrs.items():
            prefix, _, local = key.rpartition(":")
            if prefix == "xmlns":
                if value.endswith("/tools"):
                    self._tools_prefix = local
            elif prefix == self._tools_prefix:
                attributes[f"tools:{local}"] = value
            else:
                attributes[local] = value
        parent = self.open[-1] if len(self.open) > 1 else None
        node = Node(name, attributes, self._place.getLineNumber() or 0, parent)
        self.open[-1].content.append(node)
        self.open.append(node)

    def endElement(self, name: str) -> None:
        self.open.pop()

    def characters(self, content: str) -> None:
        self.open[-1].content.append(content)
