"""From the text of a passage to its statements."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from tcvn_reco.fhicl import atoms, limits, syntax
from tcvn_reco.fhicl.diagnosis import explain_bad_text, explain_bad_token
from tcvn_reco.fhicl.errors import Fault, Position
from tcvn_reco.fhicl.syntax import KeyPath, Protection, is_constant

_OPENERS = {"OPEN_TABLE", "OPEN_SEQUENCE", "OPEN_PAIR"}
_CLOSERS = {"RBRACE", "RSQB", "RPAR"}
_CONSTANTS = {"@nil": None, "true": True, "false": False, "infinity": float("inf")}
_PROTECTIONS = {
    ":": Protection.NONE,
    "@protect_ignore:": Protection.IGNORE,
    "@protect_error:": Protection.ERROR,
}


def parse(text: str) -> list[syntax.Statement]:
    """Raises `Fault` for bad syntax."""
    parser = _lark().parse_interactive(text)
    open_brackets: list[Token] = []
    previous = None
    try:
        for token in parser.lexer_thread.lex(parser.parser_state):
            parser.feed_token(token)
            previous = token
            if token.type in _OPENERS:
                open_brackets.append(token)
                if len(open_brackets) > limits.MAX_DEPTH:
                    raise Fault(limits.TOO_DEEP, _at(token))
            elif token.type in _CLOSERS:
                open_brackets.pop()
        if open_brackets:
            raise Fault(f"this '{open_brackets[-1]}' is never closed", _at(open_brackets[-1]))
        return parser.feed_eof(previous)
    except UnexpectedCharacters as error:
        cause = explain_bad_text(text, error.pos_in_stream or 0)
        raise Fault(cause, (error.line, error.column)) from None
    except UnexpectedToken as error:
        raise _misplaced(error.token, previous, parser) from None


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    # The tables are kept beside the bytecode: lark's default is a pickle in the shared /tmp.
    tables = Path(__file__).with_name("__pycache__") / "grammar.tables"
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_Builder(), cache=str(tables))


def _misplaced(token: Token, previous: Token | None, parser: InteractiveParser) -> Fault:
    accepted = parser.accepts()
    glued_to_value = (
        previous is not None
        and previous.type == "WORD"
        and previous.end_pos == token.start_pos
        and "BIND" not in accepted
    )
    return Fault(explain_bad_token(token.type, token, accepted, glued_to_value), _at(token))


def _at(token: Token) -> Position:
    return token.line or 1, token.column or 1


def _atom_value(token: Token) -> Any:
    try:
        if token.type == "NUMBER":
            return atoms.read_number(token.value)
        if token.type == "QUOTED":
            return atoms.read_string(token.value)
    except ValueError as error:
        raise Fault(str(error), _at(token)) from None
    return _CONSTANTS[token.value] if token.type in ("NIL", "KEYWORD") else token.value


def _complex_part(token: Token) -> float:
    if token in ("true", "false"):
        raise Fault(f"expected a number, found '{token}'", _at(token))
    return float(atoms.write_number(_atom_value(token)))


class _Builder(Transformer):
    """One method for each rule of the grammar, called as the parser completes it."""

    def start(self, statements: list[syntax.Statement]) -> list[syntax.Statement]:
        return statements

    def marker(self, children: list[Token]) -> syntax.PrologMarker:
        (word,) = children
        if word not in ("BEGIN_PROLOG", "END_PROLOG"):
            raise Fault(f"expected ':' after the name '{word[:40]}'", _at(word))
        return syntax.PrologMarker(_at(word), begins=word == "BEGIN_PROLOG")

    def binding(self, children: list[Any]) -> syntax.Binding:
        (at, path), colon, value = children
        return syntax.Binding(at, path, _PROTECTIONS[colon], value)

    def erasure(self, children: list[Any]) -> syntax.Erasure:
        (at, path), colon = children
        if _PROTECTIONS[colon]:
            raise Fault("@erase cannot carry a protection", _at(colon))
        return syntax.Erasure(at, path)

    def path(self, keys: list[Any]) -> tuple[Position, KeyPath]:
        return _at(keys[0]), tuple(key if isinstance(key, int) else key.value for key in keys)

    def index(self, children: list[Token]) -> int:
        _, digits = children
        if not digits.isdigit():
            raise Fault("an index is written in decimal digits, with no sign", _at(digits))
        index = _atom_value(digits)
        if index >= limits.MAX_VALUES:
            raise Fault(limits.INDEX_TOO_LARGE, _at(digits))
        return index

    def atom(self, children: list[Token]) -> syntax.Atom:
        return syntax.Atom(_at(children[0]), _atom_value(children[0]))

    def complex(self, children: list[Token]) -> syntax.Atom:
        bracket, real, imaginary = children
        return syntax.Atom(_at(bracket), complex(_complex_part(real), _complex_part(imaginary)))

    def sequence(self, children: list[Any]) -> syntax.SequenceLiteral:
        bracket, *elements = children
        return syntax.SequenceLiteral(_at(bracket), elements, all(map(is_constant, elements)))

    def table(self, children: list[Any]) -> syntax.TableLiteral:
        bracket, *members = children
        for member in members:
            if len(member.path) > 1 and not isinstance(member, syntax.Splice):
                name = syntax.spell(member.path)
                raise Fault(f"an override such as '{name}' cannot stand inside braces", member.at)
        return syntax.TableLiteral(_at(bracket), members, all(map(is_constant, members)))

    def reference(self, children: list[Any]) -> syntax.Reference:
        keyword, (_, path) = children
        return syntax.Reference(_at(keyword), path)

    def table_splice(self, children: list[Any]) -> syntax.Splice:
        return syntax.Splice(*self.reference(children))

    sequence_splice = table_splice
