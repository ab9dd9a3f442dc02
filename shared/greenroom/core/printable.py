"""Users' text, made safe to print."""

import re

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """One line, in which whatever a terminal would obey or XML cannot hold is written as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def sentence(text: str) -> str:
    """With a full stop, unless it ends in a quotation that has its own."""
    return text if text.endswith(('."', '!"', '?"', '…"')) else f"{text}."


def loggable(text: str) -> str:
    """Printable, and without the marks that GitHub's and Azure's runners obey anywhere in a line of a job's log."""
    return re.sub(r"(?i)(?<=#)#(?=(?:vso)?\[)", r"\\u0023", printable(text))
