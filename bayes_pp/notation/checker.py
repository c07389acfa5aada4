"""Statements to a checked program: everything that can be found wrong without data."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bayes_pp import limits
from bayes_pp.errors import ModelError
from bayes_pp.model.functions import FUNCTIONS
from bayes_pp.model.program import Call, Distribution, Expression, Name, Program, Statement
from bayes_pp.notation.distributions import distribution, unknown_function
from bayes_pp.notation.parser import parse

_RESERVED = ("chain", "draw")


def read_program(text: str) -> Program:
    written: list[Statement] = parse(text, "model")
    if len(written) > limits.MODEL_LINES:
        raise ModelError(f"the model has {len(written):,} lines; the limit is {limits.MODEL_LINES:,}")
    for statement in written:
        _depth(statement.right, {})
    statements = tuple(s if s.kind == "derived" else replace(s, right=distribution(s.right, s.kind)) for s in written)
    definitions = _in_order(_by_name([s for s in statements if s.kind != "observe"], "defined"))
    observations = _by_name([s for s in statements if s.kind == "observe"], "observed")

    random: set[str] = set()
    depths: dict[str, int] = {}
    for name, statement in definitions.items():
        if statement.kind != "derived" or any(use.name in random for use in statement.uses()):
            random.add(name)
        if statement.kind == "derived":
            depths[name] = _depth(statement.right, depths)
    for statement in statements:
        _depth(statement.right, depths)
        _check_calls(statement.right, definitions)
        _check_roles(statement, definitions, random)
    if not any(statement.kind == "unknown" for statement in statements):
        raise ModelError("the model has no unknown", fix="Give one a prior, such as: theta ~ Normal(0, sd=1)")

    used = [n for s in statements for n in (s.name, *(use.name for use in s.uses()))]
    data_names = dict.fromkeys(n for n in used if n not in definitions or definitions[n].kind == "impute")
    return Program(text, statements, definitions, observations, tuple(data_names), frozenset(random))


def read_question(text: str) -> Expression:
    expression: Expression = parse(text.strip() if isinstance(text, str) else text, "question")
    _depth(expression, {})
    _check_calls(expression, ())
    return expression


def _by_name(statements: list[Statement], verb: str) -> dict[str, Statement]:
    named: dict[str, Statement] = {}
    for statement in statements:
        if first := named.get(statement.name):
            raise ModelError(
                f"{statement.name} is already {verb} on line {first.span.line}",
                statement.span,
                "Rename one or remove it.",
            )
        named[statement.name] = statement
    return named


def _in_order(definitions: dict[str, Statement]) -> dict[str, Statement]:
    """As written, except that each comes after those it uses."""
    needs = {name: [use.name for use in s.uses() if use.name in definitions] for name, s in definitions.items()}
    ordered: dict[str, Statement] = {}
    for root in definitions:
        path = [root]
        while path:
            wanted = next((name for name in needs[path[-1]] if name not in ordered), None)
            if wanted is None:
                name = path.pop()
                ordered[name] = definitions[name]
            elif wanted in path:
                cycle = " → ".join([*path[path.index(wanted) :], wanted])
                fix = "A value cannot depend on itself. Give a changed column a new name; for a series, see RandomWalk."
                raise ModelError(f"these definitions go in a circle: {cycle}", definitions[wanted].span, fix)
            else:
                path.append(wanted)
    return ordered


def _depth(expression: Expression, derived: Mapping[str, int]) -> int:
    deepest, pending = 0, [(expression, 1)]
    while pending:
        part, depth = pending.pop()
        deepest = max(deepest, depth + (derived.get(part.name, 0) if isinstance(part, Name) else 0))
        if deepest > limits.NESTING:
            raise ModelError(
                f"this is nested more than {limits.NESTING} deep, counting the derived values in it", part.span
            )
        pending.extend((child, depth + 1) for child in part.children)
    return deepest


def _check_calls(expression: Expression, defined: Collection[str]) -> None:
    for call in expression.walk():
        if isinstance(call, Call):
            if call.function not in FUNCTIONS:
                raise unknown_function(call, list(FUNCTIONS), defined)
            FUNCTIONS[call.function].arguments(call)


def _check_roles(statement: Statement, definitions: Mapping[str, Statement], random: set[str]) -> None:
    """Some places take data alone."""
    name = statement.name
    if name in _RESERVED:
        raise ModelError(
            "chain and draw are the names of the draws' own dimensions", statement.span, "Choose another name."
        )
    if statement.kind == "observe" and name in random:
        line = definitions[name].span.line
        fix = "What is observed is a column, or is defined from data alone."
        raise ModelError(f"{name} is observed, but line {line} makes it depend on unknowns", statement.span, fix)
    places = [("a group's labels", column) for columns in statement.groups for column in columns]
    for part in statement.right.walk():
        if isinstance(part, Distribution):
            fixed = {k: v for k, v in part.modifiers.items() if k not in ("lower", "upper", "size")}
            if part.family.name == "Density":
                fixed |= part.modifiers | part.arguments  # type: ignore[operator]
                fixed.pop("size", None)
            for key, value in fixed.items():
                what = "a Density" if part.family.name == "Density" else f"{key}="
                places += [(what, use) for use in value.names() if (use.name, key) != (name, "formula")]
    for what, use in places:
        if use.name in random:
            raise ModelError(f"{what} cannot depend on the unknown {use.name}", use.span, "Use numbers or data here.")
