"""A model as typeset mathematics."""

from __future__ import annotations

from collections.abc import Iterable
from textwrap import dedent

from bayes_pp.errors import printable
from bayes_pp.model import program as p
from bayes_pp.report.markup import latex_name, latex_text

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(9)
_OPERATORS = {
    "or": (_OR, r"\text{ or }"), "and": (_AND, r"\text{ and }"), "<": (_COMPARISON, "<"), ">": (_COMPARISON, ">"),
    "<=": (_COMPARISON, r"\le"), ">=": (_COMPARISON, r"\ge"), "==": (_COMPARISON, "="), "!=": (_COMPARISON, r"\ne"),
    "+": (_SUM, "+"), "-": (_SUM, "-"), "*": (_PRODUCT, r"\cdot"), "@": (_PRODUCT, r"\,"), "/": (_PRODUCT, "/"),
    "^": (_POWER, "^"),
}  # fmt: skip
_FUNCTIONS = {"sqrt": r"\sqrt{%s}", "abs": r"\left| %s \right|", "floor": r"\left\lfloor %s \right\rfloor"}
_ROLES = {"observe": r"\text{observe } ", "impute": r"\text{impute } "}
_LONGEST_LIST = 12


def model_text(program: p.Program) -> str:
    return "\n".join(printable(line.expandtabs(4)) for line in dedent(program.text).strip().splitlines())


def model_latex(program: p.Program) -> str:
    lines = [
        f"{_ROLES.get(line.kind, '')}{_left(line)} &{'=' if line.kind == 'derived' else r'\sim'} {_written(line.right)}"
        for line in program.statements
    ]
    return "\n".join([r"$\displaystyle \begin{aligned}", " \\\\\n".join(lines), r"\end{aligned}$"])


def _left(line: p.Statement) -> str:
    groups = [r" \mid ".join(latex_name(column.name) for column in columns) for columns in line.groups]
    return f"{{{latex_name(line.name)}}}_{{{', '.join(groups)}}}" if groups else latex_name(line.name)


def _listed(items: Iterable[str], brackets: str = "()", most: int | None = None) -> str:
    shown = list(items)
    if most and len(shown) > most:
        shown[most - 2 : -1] = [r"\dots"]
    start, end = (f"\\{bracket}" if bracket in "{}" else bracket for bracket in brackets)
    return f"\\left{start}{r',\ '.join(shown)}\\right{end}"


def _applied(name: str, arguments: Iterable[tuple[str | None, str]]) -> str:
    named = (f"{latex_text(keyword)}{{=}}{value}" if keyword else value for keyword, value in arguments)
    return f"{latex_text(name, 'mathrm')}\\!{_listed(named)}"


def _level(expression: p.Expression) -> int:
    match expression:
        case p.Chain():
            return _OPERATORS[expression.operators[0]][0]
        case p.Unary():
            return _SIGN if expression.operator == "-" else _NOT
        case p.Number() if expression.value < 0 or "^" in _number(expression):
            return _SIGN
    return _ATOM


def _operand(expression: p.Expression, level: int, first: bool = True) -> str:
    """In brackets unless it binds more tightly than `level`. A sign never follows an operator."""
    own = _level(expression)
    return _written(expression) if own > level and (first or own != _SIGN) else _listed([_written(expression)])


def _number(number: p.Number) -> str:
    if number.label in ("true", "false"):
        return latex_text(number.label)
    digits, _, power = f"{number.value:.15g}".partition("e")
    return f"{digits} \\times 10^{{{int(power)}}}" if power else digits


def _chain(chain: p.Chain) -> str:
    level, (first, *others) = _level(chain), chain.operands
    if level == _POWER:
        return f"{{{_operand(first, level)}}}^{{{_written(others[0])}}}"
    if chain.operators == ("/",):
        return f"\\frac{{{_written(first)}}}{{{_written(others[0])}}}"
    rest = (
        f" {_OPERATORS[operator][1]} {_operand(operand, level, level < _SUM)}"
        for operator, operand in zip(chain.operators, others, strict=True)
    )
    return _operand(first, level) + "".join(rest)


def _distribution(law: p.Distribution) -> str:
    # A lone argument needs no name unless the notation itself asks for one.
    lone = law.spelling.positional if len(law.spelling.names) == 1 or law.components else ()
    arguments = [(None if name in lone else name, _written(value)) for name, value in law.arguments.items()]
    if law.components:
        arguments.append((None, _listed(map(_written, law.components), "[]")))
    return _applied(law.family.name, [*arguments, *((name, _written(each)) for name, each in law.modifiers.items())])


def _written(expression: p.Expression) -> str:
    match expression:
        case p.Number():
            return _number(expression)
        case p.Text():
            return latex_text(f"“{expression.label}”")
        case p.Name():
            return latex_name(expression.name)
        case p.Unary(operands=(operand,)):
            return ("-" if expression.operator == "-" else r"\text{not }") + _operand(operand, _level(expression))
        case p.Chain():
            return _chain(expression)
        case p.ListOf():
            return _listed(map(_written, expression.operands), "[]", _LONGEST_LIST)
        case p.TableOf():
            entries = zip(expression.keys, expression.operands, strict=True)
            return _listed((f"{_written(key)}{{:}}\\ {_written(each)}" for key, each in entries), "{}", _LONGEST_LIST)
        case p.Call(operands=(operand,)) if expression.function in _FUNCTIONS:
            return _FUNCTIONS[expression.function] % _written(operand)
        case p.Call():
            keywords = (keyword.name if keyword else None for keyword in expression.keywords)
            return _applied(expression.function, zip(keywords, map(_written, expression.operands), strict=True))
        case p.Index(operands=(base, *indices)):
            return f"{{{_operand(base, _POWER)}}}_{{{', '.join(map(_written, indices))}}}"
        case p.Slice():
            parts = expression.parts if expression.parts[2] else expression.parts[:2]
            return "{:}".join("" if part is None else _written(part) for part in parts)
    assert isinstance(expression, p.Distribution)
    return _distribution(expression)
