"""Naming the cause of a syntax error, from the text at which the parser stopped."""

from __future__ import annotations

import re
import unicodedata

_CLOSED_STRING = r"""(?:'[^']*'|"[\s\S]*?(?<!\\)")"""
_DIGIT_FIRST = "a name cannot start with a digit"
_NEEDS_QUOTES = "a string needs quotes unless it is only letters, digits and _"

# Text that is no token at all. The first pattern that matches names the cause.
_BAD_TOKENS = [
    (r'"[^"\n]*\\\\"(?:\s|[,\]}])', "a double-quoted string cannot end in a backslash; use '...'"),
    (r"""(?:'[^'\n]*'|"[^"\n]*"):""", "a name cannot be quoted"),
    (r"""'[^'\n]*\n|"[^"\n]*\n""", "this string is not closed on its line, nor properly later"),
    (_CLOSED_STRING, "a closing quote must be followed by white space, ',', ']' or '}'"),
    (r"""['"]""", "this string is never closed"),
    (r"@nil", "@nil must be followed by white space, ',', ']' or '}'"),
    (r"@db::", "@db:: is not supported, here or in fhicl-cpp"),
    (r"@id::", "@id:: refers to a table registered in a running art job; there is none here"),
    (r"@(?:local|table|sequence)::", "a name must follow '::', with no space"),
    (r"@protect_(?:ignore|error)", "':' must follow the protection, with no space"),
    (r"@", "expected @local::, @table::, @sequence::, @nil, @erase or a protection"),
    (r"\w+@protect", "a space must come before the protection"),
    (r"/\*", "FHiCL has no /* */ comments; use # or //"),
    (r"\w*=", "a binding is written name: value, not with '='"),
    (r"[\w.+-]*;", "bindings are separated by white space, not ';'"),
    (r"[0-9]\w*:", _DIGIT_FIRST),
    (r"[\w-]+:", "a name may hold only letters, digits and _"),
    (r"\w+\s*\{", "expected ':' after the name"),
    (r"[-+.]?[0-9]", f"not a number; {_NEEDS_QUOTES}"),
    (r"[!-~]", _NEEDS_QUOTES),
]

_TERMINAL_NAMES = {
    "BIND": "':'",
    "COMMA": "','",
    "RSQB": "']'",
    "RBRACE": "'}'",
    "RPAR": "')'",
}


def explain_bad_text(text: str, index: int) -> str:
    """Why no token starts at `index`."""
    stray = re.compile(r"[\w.+-]*([^\t-\r -~])", re.ASCII).match(text, index)
    if stray:
        name = f"U+{ord(stray[1]):04X} {unicodedata.name(stray[1], '')}".strip()
        return f"the character {name} is allowed only in strings and comments"
    return next(
        cause for pattern, cause in _BAD_TOKENS if re.compile(pattern, re.ASCII).match(text, index)
    )


def explain_bad_token(kind: str, word: str, accepted: set[str], glued_to_value: bool) -> str:
    """Why a token cannot stand where only the `accepted` kinds can."""
    if glued_to_value and kind in ("DOT", "BIND", "OPEN_SEQUENCE", "NUMBER"):
        return _NEEDS_QUOTES
    if kind == "DIGIT_WORD" and "WORD" in accepted:
        return _DIGIT_FIRST
    found = "the end of the text" if kind == "$END" else repr(word[:40])
    return f"expected {_describe(accepted)}, found {found}{_advice(kind, accepted)}"


def _describe(accepted: set[str]) -> str:
    if "QUOTED" in accepted:
        return "a value"
    if "NUMBER" in accepted:
        return "a number"
    choices = ["a name"] if "WORD" in accepted else []
    choices += [name for kind, name in _TERMINAL_NAMES.items() if kind in accepted]
    return " or ".join(choices)


def _advice(kind: str, accepted: set[str]) -> str:
    if kind == "COMMA" and "TABLE" in accepted:
        return "; bindings are separated by white space only"
    if kind == "RSQB" and "SEQUENCE" in accepted:
        return "; a sequence cannot end in a comma"
    if kind == "TABLE":
        return "; @table:: stands in place of a binding"
    if kind == "SEQUENCE":
        return "; @sequence:: stands in place of an element, inside [ ]"
    return ""
