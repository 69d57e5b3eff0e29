"""Turn an expression's text into steps in postfix order, so that nothing needs recursion."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from tcvn_reco.errors import InputError, did_you_mean
from tcvn_reco.expressions.operations import ELEMENTWISE, REDUCTIONS, SYNONYMS, Apply, Step

MAX_STEPS = 10_000
_HINTS = {"=": "; equality is ==", ",": "; a decimal point is a dot"}

Steps = list[Step]


def parse(text: str) -> Steps:
    """The steps of an expression, or an `InputError` that says what is out of place."""
    try:
        return _lark().parse(text)  # type: ignore[return-value]
    except UnexpectedCharacters as error:
        found = error.char
    except UnexpectedToken as error:
        found = error.token.value
    if not found:
        raise InputError("something is missing at the end")
    raise InputError(f'"{found.strip("`")}" is out of place{_HINTS.get(found, "")}')


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    tables = Path(__file__).with_name("__pycache__") / "grammar.tables"
    return Lark(grammar, parser="lalr", lexer="basic", transformer=_Builder(), cache=str(tables))


class _Comparison(Steps):
    """A comparison that has no brackets round it."""


def _apply(name: str, *operands: Steps) -> Steps:
    steps = [*chain(*operands), Apply(name, len(operands))]
    if len(steps) > MAX_STEPS:  # `in` and chained comparisons repeat an operand
        raise InputError(f"there are more than {MAX_STEPS:,} operations")
    return steps


def _fold(name: str, operands: Iterable[Steps]) -> Steps:
    result, *others = operands
    for other in others:
        result = _apply(name, result, other)
    return result


@v_args(inline=True)
class _Builder(Transformer):
    """A method for each rule of the grammar."""

    def c_choice(self, condition: Steps, yes: Steps, no: Steps) -> Steps:
        return _apply("where", condition, yes, no)

    def python_choice(self, yes: Steps, condition: Steps, no: Steps) -> Steps:
        return _apply("where", condition, yes, no)

    def either(self, left: Steps, right: Steps) -> Steps:
        return _apply("or", left, right)

    def both(self, left: Steps, right: Steps) -> Steps:
        return _apply("and", left, right)

    def negation(self, operand: Steps) -> Steps:
        return _apply("not", operand)

    def bitwise(self, left: Steps, operator: Token, right: Steps) -> Steps:
        compares = [isinstance(side, _Comparison) for side in (left, right)]
        if any(compares) and not all(compares):  # C and Python disagree on `flags & 4 == 4`
            raise InputError(
                f"{operator} beside a comparison is ambiguous; add brackets, or write "
                f"{operator}{operator}"
            )
        steps = self.binary(left, operator, right)
        return _Comparison(steps) if all(compares) else steps

    def comparison(self, *parts: Steps) -> Steps:
        links = range(1, len(parts), 2)
        pairs = (_apply(str(parts[at]), parts[at - 1], parts[at + 1]) for at in links)
        return _Comparison(_fold("and", pairs))

    def member(self, value: Steps, members: tuple[Steps, ...]) -> Steps:
        return _Comparison(_fold("or", (_apply("==", value, member) for member in members)))

    def no_member(self, value: Steps, members: tuple[Steps, ...]) -> Steps:
        return _Comparison(_apply("not", self.member(value, members)))

    def members(self, *members: Steps) -> tuple[Steps, ...]:
        return members

    def binary(self, left: Steps, operator: Token, right: Steps) -> Steps:
        return _apply(str(operator), left, right)

    def signed(self, sign: Token, operand: Steps) -> Steps:
        name = {"-": "negative", "!": "not", "~": "~"}.get(sign)
        return _apply(name, operand) if name else operand

    def power(self, base: Steps, exponent: Steps) -> Steps:
        return _apply("power", base, exponent)

    def number(self, text: Token) -> Steps:
        if not (text.isdecimal() or text[:2] in ("0x", "0X")):
            return [float(text.rstrip("fF"))]
        whole = int(text, 10 if text.isdecimal() else 16)
        if whole >= 2**63:
            raise InputError(f"the number {text[:30]} is too large")
        return [whole]

    def name(self, text: Token) -> Steps:
        return [text.strip("`")]

    def call(self, text: Token, *arguments: Steps) -> Steps:
        name = re.sub(r"^(\w+::|(np|numpy|ak|math)\.)|\$$", "", text).lower()
        name = SYNONYMS.get(name, name)
        if name == "pi" and not arguments:
            return [name]
        takes = [1] * (name in (*REDUCTIONS, "index")) + [*ELEMENTWISE.get(name, ())[:1]]
        if not takes:
            known = filter(str.isidentifier, (*ELEMENTWISE, *REDUCTIONS, "index", *SYNONYMS))
            raise InputError(f"{text} is no function; {did_you_mean(name, known)}")
        if len(arguments) not in takes:
            allowed = " or ".join(map(str, takes))
            raise InputError(f"{text} has {len(arguments)} arguments, but takes {allowed}")
        return _apply(name, *arguments)

    def element(self, lists: Steps, position: Steps) -> Steps:
        if position[-1] == Apply("negative", 1):
            raise InputError("an index counts from the start of a list, so cannot be negative")
        return _apply("[]", lists, position)

    def group(self, inner: Steps) -> Steps:
        return list(inner)
