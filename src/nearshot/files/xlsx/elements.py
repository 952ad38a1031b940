"""Reading and writing a workbook's XML, whatever its namespace and the prefix that it gives it."""

import re
from typing import TypeAlias

from lxml import etree

Element: TypeAlias = etree._Element

_NEEDS_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""A character that XML cannot hold or would change, or an underscore that looks like an escape."""


def parse_xml(content: bytes) -> Element:
    """Return the root of an XML document, without expanding any entities that it declares."""
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def serialise_xml(root: Element) -> bytes:
    """Return the whole document of `root`, in UTF-8."""
    tree = root.getroottree()
    return etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True)


def add_child(parent: Element, name: str, /, **attributes: str) -> Element:
    """Append an element called `name` to `parent`, in the same namespace, and return it."""
    namespace, brace, _ = parent.tag.rpartition("}")
    return etree.SubElement(parent, namespace + brace + name, attributes)


def remove_element(element: Element) -> None:
    """Take `element` out of its document."""
    element.getparent().remove(element)


def escape_text(text: str) -> str:
    """Return `text` with its control characters written as a workbook has them: _x000D_ for CR."""
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
