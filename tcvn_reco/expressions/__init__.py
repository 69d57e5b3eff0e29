"""Expressions over a file's columns, as in `hitE / 1000` or `abs(pdg) == 12 && nprong > 1`.

They describe files, and serve as cuts, weights and truth. The text is parsed, and never run as
code. The spellings of both C and Python are read; docs/formats.md lists them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from tcvn_reco.errors import InputError
from tcvn_reco.expressions import operations
from tcvn_reco.expressions.operations import Apply, Step
from tcvn_reco.values import Values

MAX_LENGTH = 4000
MAX_NESTING = 50
_MAX_PATH_PARTS = 8
# Text in backquotes, or names joined by slashes, the last of which may end like `pos[3]`.
_QUOTED_OR_PATH = re.compile(r"`[^`]*`|(?<![\w.:])[^\W\d][\w.]*(?:/[\w.]+)*(?:\[\d+\])*")


class Expression:
    """A parsed expression.

    Args:
        text: The expression. Any name may be written in backquotes.
        is_column: Tells whether a name is a column's. With it, a column such as `rec.slc/nhit`,
            `pos[3]` or `pi` is not taken for a quotient, an element or a constant.

    Attributes:
        names: The columns that it reads, in order of first use.

    Raises:
        InputError: The text is not an expression, or is too long or too deeply nested.
    """

    def __init__(self, text: str, is_column: Callable[[str], bool] = lambda name: False) -> None:
        from tcvn_reco.expressions.parser import parse  # plain names never pay for this import

        self.text = text
        if len(text) > MAX_LENGTH:
            raise self._error(f"it has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
        try:
            steps = parse(_QUOTED_OR_PATH.sub(lambda found: _quote(found[0], is_column), text))
        except InputError as error:
            raise self._error(str(error)) from None
        self._steps = [
            operations.CONSTANTS.get(step, step)
            if isinstance(step, str) and not is_column(step)
            else step
            for step in steps
        ]
        self.names = tuple(dict.fromkeys(step for step in self._steps if isinstance(step, str)))
        if _most_pending(self._steps) > MAX_NESTING:
            raise self._error(f"it is nested more than {MAX_NESTING} deep")

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    @property
    def looks_up(self) -> bool:
        """Whether it picks elements by other columns, and takes no sum, first or the like."""
        steps = self._steps
        indices = [index for index, step in pairwise(steps) if step == Apply("[]", 2)]
        reduces = any(Apply(name, 1) in steps for name in operations.REDUCTIONS)
        return bool(indices) and not reduces and all(isinstance(i, str | Apply) for i in indices)

    def evaluate(self, column: Callable[[str], Values], records: int) -> Values:
        """Work the expression out in 64 bits.

        Args:
            column: Gives the values of each of `names`.
            records: How many records the columns cover.

        Returns:
            A value for each record, or a list for each if a column's lists are not reduced.
        """
        stack: list[Values] = []
        try:
            with np.errstate(all="ignore"):
                for step in self._steps:
                    if isinstance(step, Apply):
                        stack[-step.operands :] = [step.to(stack[-step.operands :])]
                    elif isinstance(step, str):
                        stack.append(operations.widened(step, column(step)))
                    else:
                        stack.append(Values(np.broadcast_to(step, records)))
        except InputError as error:
            raise self._error(str(error)) from None
        data, counts = stack.pop()
        return Values(np.require(data, requirements=["C", "W"]), counts)

    def _error(self, cause: str) -> InputError:
        shown = self.text if len(self.text) <= 200 else f"{self.text[:200]}..."
        return InputError(f'in the expression "{shown}", {cause}')


def _quote(path: str, is_column: Callable[[str], bool]) -> str:
    """Put backquotes round each longest run of a path's parts that is a column's name."""
    if path.startswith("`"):
        return path
    parts, done = re.split(r"(?=[/\[])", path), ""
    while parts:
        slash = "/" * parts[0].startswith("/")
        for end in range(min(len(parts), _MAX_PATH_PARTS), 1, -1):
            if is_column(name := "".join(parts[:end]).removeprefix(slash)):
                parts[:end] = [f"{slash}`{name}`"]
                break
        done += parts.pop(0)
    return done


def _most_pending(steps: Sequence[Step]) -> int:
    """How many arrays must be held at once."""
    return max(np.cumsum([1 - step.operands if isinstance(step, Apply) else 1 for step in steps]))
