"""Text to statements, with syntax errors in the user's terms."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from math import isfinite
from typing import Any

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedCharacters, UnexpectedToken
from lark.exceptions import VisitError
from lark.lark import PostLex

from bayes_pp import limits
from bayes_pp.data import label_text
from bayes_pp.errors import ModelError, Span
from bayes_pp.model.program import (
    Call,
    Chain,
    Expression,
    Index,
    ListOf,
    Name,
    Number,
    Slice,
    Statement,
    TableOf,
    Text,
    Unary,
)
from bayes_pp.notation import advice

_FROM_FILE = "To read a file, use Model.from_file(path)."
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# What arrives with text pasted from a book, a web page or a word processor.
_TYPESET = {
    **dict.fromkeys("−–‐‑", "-"),
    **dict.fromkeys("∼˜～", "~"),
    **dict.fromkeys("×·⋅∗", "*"),
    **dict.fromkeys("\ufeff\u200b\u2060", ""),
    **dict(zip("÷≤≥≠∞", ("/", "<=", ">=", "!=", "inf"), strict=True)),
}
_PIECES = re.compile(
    r"""\#.* | `.*?` | "(?:\\.|[^"\\])*"? | '(?:\\.|[^'\\])*'?  # kept as they are
    | [·⋅]\d  # may be a decimal point, as in 0·05
    | [“„]([^“”„"]*)[”“] | ‘([^‘"]*?)’(?!\w) | [^\x00-\x7f]""",
    re.VERBOSE,
)


class _Unclosed(Exception):
    def __init__(self, bracket: Token) -> None:
        self.bracket = bracket

    def explained(self, builder: "_Builder") -> ModelError:
        bracket = self.bracket
        return ModelError(f"this {bracket} is never closed", builder.span(bracket), f"Add a {_CLOSERS[bracket]}.")


class _JoinLines(PostLex):
    """Lines continue inside brackets."""

    always_accept = ("_NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        for token in stream:
            if token in _CLOSERS:
                opened.append(token)
            elif token in _CLOSERS.values() and opened:
                opened.pop()
            elif opened and token == "~":
                break
            if not (opened and token.type == "_NEWLINE"):
                yield token
        if opened:
            raise _Unclosed(opened[-1])


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", start=["model", "question"], postlex=_JoinLines())


class _Builder(Transformer_NonRecursive[Token, Any]):
    def __init__(self, text: str) -> None:
        super().__init__()
        self._lines = text.split("\n")

    def span(self, token: Any, width: int | None = None) -> Span:
        line = max(1, token.line or 1)
        return Span(line, max(1, token.column or 1), width or len(token), self._lines[line - 1])

    def model(self, statements: list[Statement]) -> list[Statement]:
        return statements

    def question(self, parts: list[Expression]) -> Expression:
        return parts[0]

    def unknown(self, parts: list[Any]) -> Statement:
        return Statement("unknown", parts[0].name, parts[0].span, parts[2], parts[1] or ())

    def derived(self, parts: list[Any]) -> Statement:
        return Statement("derived", parts[0].name, parts[0].span, parts[2], parts[1] or ())

    def observe(self, parts: list[Any]) -> Statement:
        return Statement("observe", parts[0].name, parts[0].span, parts[1])

    def impute(self, parts: list[Any]) -> Statement:
        return Statement("impute", parts[0].name, parts[0].span, parts[1])

    def _together(self, parts: list[Any]) -> tuple[Any, ...]:
        return tuple(parts)

    groups = columns = keyword = entry = _together

    def _chain(self, parts: list[Any]) -> Chain:
        operators = tuple("^" if token == "**" else str(token) for token in parts[1::2])
        return Chain(_reach(parts[0].span, parts[-1].span), tuple(parts[::2]), operators)

    expression = conjunction = comparison = sum = product = power = _chain

    def unary(self, parts: list[Any]) -> Expression:
        sign, operand = parts
        span = _reach(self.span(sign), operand.span)
        if sign == "-" and isinstance(operand, Number):
            return Number(span, -operand.value, label_text(-operand.value))
        return operand if sign == "+" else Unary(span, (operand,), "-" if sign == "-" else "not")

    def index(self, parts: list[Any]) -> Index:
        base = parts[0]
        return Index(base.span, (base, *(Slice(base.span, p) if isinstance(p, tuple) else p for p in parts[1:])))

    def slice(self, parts: list[Any]) -> tuple[Any, ...]:
        return (*parts, None)[:3]

    def number(self, parts: list[Token]) -> Number:
        value = float(parts[0])
        if not isfinite(value):
            raise ModelError("this number is too large to hold", self.span(parts[0]), "The largest is about 1e308.")
        return Number(self.span(parts[0]), value, label_text(int(parts[0]) if parts[0].isdigit() else value))

    def truth(self, parts: list[Token]) -> Number:
        return Number(self.span(parts[0]), float(parts[0] == "true"), str(parts[0]))

    def text(self, parts: list[Token]) -> Text:
        return Text(self.span(parts[0]), re.sub(r"""\\(["'\\])""", r"\1", parts[0][1:-1]))

    def name(self, parts: list[Token]) -> Name:
        return Name(self.span(parts[0]), str(parts[0]).strip("`"))

    def call(self, parts: list[Any]) -> Call:
        function, *arguments = parts
        pairs = [part if isinstance(part, tuple) else (None, part) for part in arguments]
        return Call(function.span, tuple(value for _, value in pairs), function.name, tuple(key for key, _ in pairs))

    def table(self, parts: list[Any]) -> TableOf:
        keys, values = zip(*parts[1:], strict=True)
        seen = set()
        for key in keys:
            if not isinstance(key, Number | Text):
                raise ModelError(
                    "a table's key must be a label", key.span, 'Write a number, or text in quotes: {"A": 0.5}.'
                )
            if key.label in seen:
                raise ModelError(f"the label {key.label} is in this table twice", key.span)
            seen.add(key.label)
        return TableOf(self.span(parts[0]), values, keys)

    def list(self, parts: Any) -> ListOf:
        return ListOf(self.span(parts[0]), tuple(parts[1:]))


def _reach(first: Span, last: Span) -> Span:
    end = last.column + last.width if last.line == first.line else len(first.source) + 1
    return Span(first.line, first.column, end - first.column, first.source)


def _plain(line: str) -> str:
    """With typeset signs and quotes as a keyboard has them. Labels, quoted names and comments keep their own."""

    def typed(piece: re.Match[str]) -> str:
        return f'"{piece[piece.lastindex]}"' if piece.lastindex else _TYPESET.get(piece[0], piece[0])

    return line if line.isascii() else _PIECES.sub(typed, line)


def _unexpected(error: UnexpectedToken, span: Span) -> ModelError:
    # `expected` also holds what may follow such a token elsewhere.
    token, line, expected = error.token, span.source, error.accepts or error.expected
    if token.type in ("$END", "_NEWLINE"):
        end = Span(span.line, len(line.partition("#")[0].rstrip()) + 1, 1, line)
        return ModelError("the line ends too soon", end, advice.for_end(expected))
    return ModelError(f"did not expect {token} here", span, advice.for_token(line, span.column, token, expected))


def _first_unclosed(text: str) -> _Unclosed | None:
    try:
        list(_parser().lex(text))
    except _Unclosed as unclosed:
        return unclosed
    except UnexpectedCharacters:
        pass
    return None


def parse(text: str, start: str) -> Any:
    """The statements of a "model", or the expression of a "question"."""
    if not isinstance(text, str):
        raise ModelError(f"a {start} is text, not {type(text).__name__}", fix=_FROM_FILE)
    if re.fullmatch(r"[^=\n]+\.bpp", text) and "#" not in text:
        raise ModelError(f"this is a file's path, not a {start}", fix=_FROM_FILE)
    if len(text) > limits.MODEL_CHARACTERS:
        raise ModelError(f"the text has {len(text):,} characters; the limit is {limits.MODEL_CHARACTERS:,}")
    text = "\n".join(map(_plain, text.splitlines()))
    builder = _Builder(text)
    try:
        return builder.transform(_parser().parse(text, start=start))
    except VisitError as error:
        raise error.orig_exc from None
    except _Unclosed as error:
        raise error.explained(builder) from None
    except UnexpectedCharacters as error:
        span = builder.span(error, 1)
        fix = advice.for_character(span.source, span.column)
        raise ModelError(f"cannot read the character {error.char}", span, fix) from None
    except UnexpectedToken as error:
        # A bracket left open makes the next line look wrong.
        if (unclosed := _first_unclosed(text)) and (unclosed.bracket.line or 0) < (error.token.line or 0):
            raise unclosed.explained(builder) from None
        raise _unexpected(error, builder.span(error.token, len(error.token) or 1)) from None
