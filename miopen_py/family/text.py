"""Text from a log, made safe to print."""


def printable(text: str, max_length: int = 1000) -> str:
    """With control characters spelled out, so that they cannot drive a terminal."""
    text = text if len(text) <= max_length else text[:max_length] + "..."
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    return f"'{printable(text, 60)}'"
