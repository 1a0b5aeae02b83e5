"""XML from files that cannot be trusted."""

from xml.etree.ElementTree import Element

_MOST_CHARACTERS = 64 << 20


def parse_xml(text: str, name: str) -> Element:
    """The root of `text`, from the file `name`. Tags lose their namespaces."""
    from defusedxml import ElementTree

    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"{name}: its XML is longer than the limit of {_MOST_CHARACTERS}")
    try:
        root: Element = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise ValueError(f"{name}: its XML cannot be read: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
