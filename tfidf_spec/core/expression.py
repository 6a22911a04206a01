"""User-defined tf and idf expressions. They are parsed as arithmetic and never run as code."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from tfidf_spec.core.display import escape_unprintable
from tfidf_spec.core.errors import SpecError
from tfidf_spec.reference.formulas import quantize_length

MAX_EXPRESSION_LENGTH = 300  # characters
# The variables that are arguments of every expression of a kind, and those that it may also use.
REQUIRED_VARIABLES = {"tf": ("c",), "idf": ("n", "df")}
OPTIONAL_VARIABLES = {
    "tf": ("L", "known_L", "unique_L", "max_c", "avg_L", "avg_unique_L", "n", "k1", "b"),
    "idf": (),
}
OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,  # on floats, so that a huge power overflows at once
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
UNARY_FUNCTIONS: dict[str, Callable[..., float]] = {
    "ln": math.log,
    "log2": math.log2,
    "log10": math.log10,
    "sqrt": math.sqrt,
    "one_byte": quantize_length,
}
VARIADIC_FUNCTIONS = {"min": min, "max": max}

Evaluator = Callable[[Sequence[float]], float]


@cache
def parse_expression(kind: str, text: str) -> "Expression":
    """Return the cached, callable Expression for `text`, with its whitespace collapsed.

    `kind` is "tf" or "idf". Raise SpecError if `text` is too long or is not valid arithmetic.
    """
    return Expression(kind, " ".join(text.split()))


class Expression:
    """A compiled expression, callable like a tf (c, Document) or an idf (n, df) of the reference.

    `variables` lists the required variables and then the optional ones that `text` uses.
    """

    def __init__(self, kind: str, text: str) -> None:
        """Compile `text` as an expression of `kind` "tf" or "idf". Raise SpecError if invalid."""
        self.kind = kind
        self.text = text
        self.variables = list(REQUIRED_VARIABLES[kind])
        self._evaluate_cached = lru_cache(maxsize=4096)(self._compile_text())

    def __call__(self, first: int, second: Any) -> float:
        """Evaluate a tf at (c, Document), or an idf at (n, df).

        Raise ArithmeticError or ValueError if the result is undefined or not finite.
        """
        if self.kind == "idf":
            return self.compute_value(first, second)
        return self.compute_value(first, *[getattr(second, name) for name in self.variables[1:]])

    def compute_value(self, *values: float) -> float:
        """Return the result for `values`, which are in the order of `variables`.

        Raise ArithmeticError or ValueError if it is undefined or not finite.
        """
        value = self._evaluate_cached(values)
        if not math.isfinite(value):
            raise OverflowError
        return value

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        """Pickle the source text, since the compiled closures cannot be pickled."""
        return type(self), (self.kind, self.text)

    def _compile_text(self) -> Evaluator:
        """Return the function that evaluates `text` on the values of `variables`.

        Raise SpecError if `text` is not arithmetic or exceeds MAX_EXPRESSION_LENGTH characters.
        """
        if len(self.text) > MAX_EXPRESSION_LENGTH:
            raise SpecError(f"the {self.kind} is longer than {MAX_EXPRESSION_LENGTH} characters")
        for position, character in enumerate(self.text):
            if character == "^":
                raise self._build_error("write ** for a power", position)
            if not (character.isascii() and character.isprintable()) or character == "#":
                raise self._build_error("this character is not arithmetic", position)
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._compile_node(ast.parse(self.text, mode="eval").body)
        except SyntaxError as error:
            position = error.offset - 1 if error.offset else len(self.text)
            raise self._build_error("this is not arithmetic", position) from None

    def _compile_node(self, node: ast.expr) -> Evaluator:
        """Return a function that evaluates `node` on a sequence of values ordered as `variables`.

        New variables in `node` are appended to `variables`. Raise SpecError for an unknown variable
        or function, or for syntax other than arithmetic.
        """
        match node:
            case ast.Constant(int(number) | float(number)) if not isinstance(number, bool):
                return lambda values: float(number)
            case ast.Name(name):
                index = self._register_variable(name, node)
                return lambda values: float(values[index])
            case ast.BinOp(left, operation, right) if type(operation) in OPERATORS:
                return self._compile_call(OPERATORS[type(operation)], [left, right])
            case ast.UnaryOp(operation, operand) if type(operation) in OPERATORS:
                return self._compile_call(OPERATORS[type(operation)], [operand])
            case ast.Call(ast.Name(name), [operand], []) if name in UNARY_FUNCTIONS:
                return self._compile_call(UNARY_FUNCTIONS[name], [operand])
            case ast.Call(ast.Name(name), [_, _, *_] as operands, []) if name in VARIADIC_FUNCTIONS:
                return self._compile_call(VARIADIC_FUNCTIONS[name], operands)
        raise self._build_error(_describe_invalid_node(node), node.col_offset)

    def _compile_call(self, function: Callable[..., float], nodes: Sequence[ast.expr]) -> Evaluator:
        """Compile `nodes`, and return an evaluator that calls `function` on their results.

        New variables are appended to `variables`. Raise SpecError if a node is invalid.
        """
        operands = [self._compile_node(node) for node in nodes]
        return lambda values: function(*[operand(values) for operand in operands])

    def _register_variable(self, name: str, node: ast.expr) -> int:
        """Return the index of `name` in `variables`, appending it on first use.

        Raise SpecError, pointing at `node`, if this kind of expression has no such variable.
        """
        allowed = REQUIRED_VARIABLES[self.kind] + OPTIONAL_VARIABLES[self.kind]
        if name not in allowed:
            raise self._build_error(f"it may use only {', '.join(allowed)}", node.col_offset)
        if name not in self.variables:
            self.variables.append(name)
        return self.variables.index(name)

    def _build_error(self, problem: str, position: int) -> SpecError:
        """Return an error that states `problem` and shows `text` with a caret at `position`."""
        pointer = f"  {escape_unprintable(self.text)}\n  {' ' * position}^"
        return SpecError(f"in the {self.kind}, {problem}:\n{pointer}")


def _describe_invalid_node(node: ast.expr) -> str:
    """Return the error message for a `node` that an expression may not contain."""
    match node:
        case ast.Call(ast.Name("log")):
            return "write ln, log2 or log10, since a bare log has no base"
        case ast.Call():
            names = ", ".join(UNARY_FUNCTIONS)
            return f"the functions are {names} (one argument), and min and max (two or more)"
    return "this is not arithmetic"
