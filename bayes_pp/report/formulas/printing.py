"""Expressions as a textbook writes them, on one line of text and in LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import floor, log10

import sympy as sp

from bayes_pp.errors import UnknownNameError, printable
from bayes_pp.report.formulas.translation import Expr, is_indicator
from bayes_pp.report.markup import GREEK, RAISED, Math, from_log, latex_name, latex_text

DIGITS = 4
_FUNCTIONS = {"gamma": Math("Γ", r"\Gamma"), "Beta": Math("B", r"\mathrm{B}"), "Min": Math("min", r"\min")}
_FUNCTIONS |= {"Max": Math("max", r"\max"), "L": Math("L", "L"), "f": Math("f", "f")}
_RELATIONS = {"<": "<", ">": ">", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}


@dataclass(frozen=True, repr=False)
class Formula(Math):
    expression: Expr
    """For SymPy, unrounded, and without any dθ or dx."""

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex}$"

    def at(self, **values: float) -> float:
        """Its value, given one for each name in it."""
        if absent := sorted({each.name for each in self.expression.free_symbols} - values.keys()):
            raise UnknownNameError(f"this formula also needs a value for {', '.join(absent)}")
        return float(self.expression.subs({each: values[each.name] for each in self.expression.free_symbols}))


def formula(expression: Expr, differentials: Iterable[Expr] = ()) -> Formula:
    shown, names = written(expression), [written(each) for each in differentials]
    if names and expression.is_Add:
        shown = bracketed(shown)
    parts = [Math(f"d{name.text}", f"d{name.latex}") if len(name.text) == 1 else _spaced(name) for name in names]
    shown = joined(parts if expression == 1 and parts else [shown, *parts], " ", r"\,")
    return Formula(shown.text, shown.latex, expression)


def _spaced(name: Math) -> Math:
    return Math(f"d({name.text})", f"d({name.latex})")


def joined(parts: Iterable[Math], text: str, latex: str | None = None) -> Math:
    parts = list(parts)
    return Math(text.join(part.text for part in parts), f" {latex or text} ".join(part.latex for part in parts))


def words(text: str) -> Math:
    return Math(text, latex_text(text))


def bracketed(inner: Math) -> Math:
    return Math(f"({inner.text})", f"\\left({inner.latex}\\right)")


def applied(name: Math, arguments: Iterable[Math]) -> Math:
    return joined([name, bracketed(joined(arguments, ", ", r",\ "))], "", r"\!")


def is_short(value: Expr) -> bool:
    """Whether a constant reads better as it stands than as a decimal."""
    if value.is_Rational:
        is_decimal = value.q % 5 == 0 and 10**6 % value.q == 0
        return abs(value.p) < 10**9 if value.q == 1 else abs(value.p) * value.q < 20_000 and not is_decimal
    parts = value.atoms(sp.Number)
    plain = not value.has(sp.gamma, sp.log, sp.Float) and all(each.is_finite for each in parts)
    return plain and all(max(abs(each.p), each.q) < 100 for each in parts) and sp.count_ops(value) <= 7


def decimal(value: Expr, digits: int = DIGITS) -> Math:
    value = sp.N(value, 20)
    if not value.is_finite or value.is_zero:
        return words({sp.oo: "∞", -sp.oo: "−∞"}.get(value, "0" if value.is_zero else "undefined"))
    if 1e-4 <= abs(value) < 1e15:
        whole = floor(log10(abs(float(value)))) + 1
        brief = f"{float(value):.{max(12, whole)}g}"
        # A number that was given with few digits keeps them all.
        text = brief if len(brief.strip("-0.")) <= 7 else f"{float(value):.{max(digits, whole)}g}"
        return Math(text.replace("-", "−"), text)
    size = from_log(float(sp.log(abs(value))), digits)
    return Math(f"−{size.text}", f"-{size.latex}") if value < 0 else size


def written(expression: Expr, digits: int = DIGITS) -> Math:
    """`digits` is for a constant that stands alone."""
    if isinstance(expression, sp.Piecewise):
        return _cases(expression)
    if expression.is_Relational:
        sign = _RELATIONS[expression.rel_op]
        return joined(map(written, expression.args), f" {sign} ", r"\ne" if sign == "≠" else latex_text(sign))
    if isinstance(expression, sp.And | sp.Or):
        word = f" {type(expression).__name__.lower()} "
        return joined((bracketed(written(each)) for each in expression.args), word, latex_text(word))
    if expression.is_number and not is_short(expression):
        return decimal(expression, digits)
    if expression.is_Integer:
        return Math(str(expression).replace("-", "−"), str(expression))
    if expression.is_Symbol or expression is sp.pi:
        return _name(str(expression))
    if expression is sp.E:
        return Math("e", "e")
    if expression.is_Add:
        return _sum(expression)
    if expression.is_Mul or expression.is_Pow or expression.is_Rational:
        return _product(expression)
    inner, name = [written(each) for each in expression.args], type(expression).__name__
    if name == "Abs":
        return Math(f"|{inner[0].text}|", f"\\left|{inner[0].latex}\\right|")
    if name == "binomial":
        return Math(f"C({inner[0].text}, {inner[1].text})", f"\\binom{{{inner[0].latex}}}{{{inner[1].latex}}}")
    if name == "factorial":
        return joined([_atom(expression.args[0]), Math("!", "!")], "")
    if name == "exp" and len(inner[0].text) < 12 and r"\frac" not in inner[0].latex:
        return Math(f"exp({inner[0].text})", f"e^{{{inner[0].latex}}}")
    return applied(_FUNCTIONS.get(name, Math(name, latex_text(name, "mathrm"))), inner)


def _name(name: str) -> Math:
    head, bracket, index = name.partition("[")
    if bracket and index.endswith("]"):
        return Math(f"{GREEK.get(head, head)}[{index}", f"{{{{{latex_name(head)}}}_{{{latex_text(index[:-1])}}}}}")
    return Math(GREEK.get(name, name), latex_name(name))


def _cases(expression: Expr) -> Math:
    if is_indicator(expression):
        inner = written(expression.args[0].cond)
        return Math(f"1[{inner.text}]", f"\\mathbf{{1}}\\left[{inner.latex}\\right]")
    *pieces, last = expression.args
    cases = (joined([written(piece.expr), words(" if "), written(piece.cond)], "") for piece in pieces)
    return bracketed(joined([*cases, written(last.expr)], ", else ", latex_text(", else ")))


def _sum(expression: Expr) -> Math:
    constant, rest = expression.as_independent(*expression.free_symbols, as_Add=True)
    terms = [constant, *rest.as_ordered_terms()] if rest and constant else expression.as_ordered_terms()
    terms, text, latex = terms[::-1] if rest.is_Symbol else terms, "", ""
    for i, term in enumerate(sorted(terms, key=lambda term: bool(_is_negative(term)))):
        negative = _is_negative(term)
        # A shift keeps its decimals however far it lies from zero.
        digits = DIGITS + len(f"{abs(float(term)):.0f}") - 1 if term.is_number and term.is_finite else DIGITS
        part = written(-term if negative else term, min(digits, 15))
        part = bracketed(part) if negative and term.is_Add else part
        text += (" − " if negative else " + ") + part.text if i else "−" * negative + part.text
        latex += (" - " if negative else " + ") + part.latex if i else "-" * negative + part.latex
    return Math(text, latex)


def _is_negative(term: Expr) -> bool:
    return bool(term.is_negative if term.is_number else term.as_coeff_Mul()[0].is_negative)


def _atom(expression: Expr) -> Math:
    shown = written(expression)
    plain = expression.is_Symbol or expression is sp.pi or shown.text.replace(".", "").isdigit()
    return shown if plain or (expression.is_Function and not isinstance(expression, sp.exp)) else bracketed(shown)


def _root(radicand: Expr) -> Math:
    return Math(f"√{_atom(radicand).text}", f"\\sqrt{{{written(radicand).latex}}}")


def _power(base: Expr, exponent: Expr) -> Math:
    if exponent == 1:
        return bracketed(written(base)) if base.is_Add else written(base)
    if exponent == sp.S.Half:
        return _root(base)
    low, high = _atom(base), written(exponent)
    raised = high.text.translate(RAISED) if high.text.isdigit() else f"^{_atom(exponent).text}"
    return Math(low.text + raised, f"{{{low.latex}}}^{{{high.text if exponent.is_Rational else high.latex}}}")


def _product(expression: Expr) -> Math:
    constant, rest = expression.as_independent(*expression.free_symbols, as_Add=False)
    if expression.is_number:
        constant, rest = expression, sp.S.One
    negative = bool(constant.is_negative)
    sides: tuple[list[Math], list[Math]] = ([], [])
    constant = -constant if negative else constant
    factors = [] if rest == 1 else list(sp.Mul.make_args(rest))
    if not (is_short(constant) or (constant.is_Rational and constant.p == 1 and constant.q <= 1000)):
        sides[0].append(decimal(constant))
    else:
        factors += _constant(constant, sides)
    order = {sp.binomial: -1, sp.exp: 2, sp.Piecewise: 3}
    for factor in sorted(factors, key=lambda f: (order.get(type(f), f.as_base_exp()[0].is_Add), str(f))):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        below = all(map(_is_negative, sp.Add.make_args(exponent)))
        sides[below].append(_power(base, -exponent if below else exponent))
    top, bottom = (_side_by_side(side or [Math("1", "1")]) for side in sides)
    if sides[1]:
        under = f"({bottom.text})" if len(sides[1]) > 1 else bottom.text
        # A tall exponential stands beside the fraction, not on it.
        tall = [each for each in sides[0] if each.latex.startswith(r"\mathrm{exp}")]
        over = _side_by_side([each for each in sides[0] if each not in tall] or [Math("1", "1")])
        latex = r"\, ".join([f"\\frac{{{over.latex}}}{{{bottom.latex}}}", *(each.latex for each in tall)])
        top = Math(f"{top.text}/{under}", latex)
    return Math(f"−{top.text}", f"-{top.latex}") if negative else top


def _constant(constant: Expr, sides: tuple[list[Math], list[Math]]) -> list[Expr]:
    """Put a fraction above and below the line, and 1/√(2π) under one root. The other factors are returned."""
    fraction, rest = constant.as_coeff_Mul()
    factors = [] if rest == 1 else list(sp.Mul.make_args(rest))
    roots = [each for each in factors if each.is_Pow and abs(each.exp) == sp.S.Half]
    under = 1 / sp.Mul(fraction, *roots) ** 2
    if roots and under.as_coeff_Mul()[0].is_Integer and under.as_numer_denom()[1] == 1:
        sides[1].append(_root(under))
        return [each for each in factors if each not in roots]
    for side, whole in zip(sides, (fraction.p, fraction.q), strict=True):
        side += [Math(str(whole), str(whole))] * (whole != 1)
    return factors


def _side_by_side(factors: list[Math]) -> Math:
    text = factors[0].text
    for before, after in pairwise(factors):
        lone = re.match(r"√|[^\W\d](?![A-Za-z(_!])", after.text)
        tight = (lone and before.text.replace(".", "").isdigit()) or (after.text[0] == "(" and _ends_clearly(before))
        text += ("" if tight else "·" if after.text[0].isdigit() else " ") + after.text
    latex = factors[0].latex + "".join((r" \cdot " if f.text[0].isdigit() else r"\, ") + f.latex for f in factors[1:])
    return Math(text, latex)


def _ends_clearly(factor: Math) -> bool:
    """Whether a bracket after it can only be a product."""
    return "^" not in factor.text and (len(factor.text) == 1 or not factor.text[-1].isalpha())
