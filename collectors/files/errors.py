import shlex


class BadFile(Exception):
    """The file cannot be imported as asked, and none of it was. One line that names the cause and the fix."""


class BadRow(Exception):
    """One row is left out. The others are imported."""


def typed(option: str, name: str, value: str) -> str:
    """An option to paste into a shell."""
    return f"{option} {shlex.quote(f'{name[:60]}={value[:70]}')}"


def shown(value: object) -> str:
    """A value from a file, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else f"{text[:39]}…")
