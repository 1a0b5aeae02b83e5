"""XML from files that cannot be trusted."""

import re
from xml.etree.ElementTree import Element, ParseError, fromstring

_MOST_CHARACTERS = 64 << 20
# Both would be copied into every element, so that a small text could take any amount of memory.
_DEFAULTS = "<!ATTLIST"
_LONG_NAMESPACE = re.compile(
    r"""xmlns(?:[^\s=]{0,999}\s*=\s*(?:"[^"]{999}|'[^']{999})|[^\s=]{999})"""
)


def _parse_without_entities(text: str | bytes) -> Element:
    from defusedxml import ElementTree

    root: Element = ElementTree.fromstring(text)
    return root


def parse_xml(text: str | bytes, name: str) -> Element:
    """The root of `text`, from the file `name`. Tags lose their namespaces."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"{name}: its XML is longer than the limit of {_MOST_CHARACTERS}")
    # What is looked for is ASCII, which has zeros between its letters in UTF-16.
    letters = text if isinstance(text, str) else text.replace(b"\0", b"").decode("latin-1")
    has_document_type = "<!DOCTYPE" in letters
    if (has_document_type and _DEFAULTS in letters) or _LONG_NAMESPACE.search(letters):
        raise ValueError(
            f"{name}: its XML cannot be read: it declares attributes, or a huge namespace"
        )
    # Entities need a document type. The parser that refuses them is several times as slow.
    parse = _parse_without_entities if has_document_type else fromstring
    try:
        root = parse(text.strip())
    except (ParseError, ValueError) as error:
        raise ValueError(f"{name}: its XML cannot be read: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
