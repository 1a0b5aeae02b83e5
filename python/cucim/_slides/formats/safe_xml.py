"""XML from files that cannot be trusted."""

import re
from xml.etree.ElementTree import Element

_MOST_CHARACTERS = 64 << 20
# Both would be copied into every element, so that a small text could take any amount of memory.
_DEFAULTS_OR_LONG_NAMESPACE = re.compile(
    r"""<!ATTLIST|xmlns[^\s=]{0,999}\s*=\s*(?:"[^"]{999}|'[^']{999})|xmlns[^\s=]{999}"""
)


def parse_xml(text: str | bytes, name: str) -> Element:
    """The root of `text`, from the file `name`. Tags lose their namespaces."""
    from defusedxml import ElementTree

    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"{name}: its XML is longer than the limit of {_MOST_CHARACTERS}")
    # What is looked for is ASCII, which has zeros between its letters in UTF-16.
    letters = text if isinstance(text, str) else text.replace(b"\0", b"").decode("latin-1")
    if _DEFAULTS_OR_LONG_NAMESPACE.search(letters):
        raise ValueError(
            f"{name}: its XML cannot be read: it declares attributes, or a huge namespace"
        )
    try:
        root: Element = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(f"{name}: its XML cannot be read: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
