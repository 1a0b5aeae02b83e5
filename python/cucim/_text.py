"""Text that came from a file."""


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever file the text came from."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
