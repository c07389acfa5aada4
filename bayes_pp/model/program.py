"""A model as it is written, after checking: statements and their expressions, with no data yet."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from bayes_pp.errors import Span
from bayes_pp.families import Family, Spelling

CENSORING = ("right_censored", "left_censored", "censored_up_to")


@dataclass(frozen=True, eq=False)
class Expression:
    span: Span

    @property
    def children(self) -> tuple[Expression, ...]:
        return ()

    def walk(self) -> Iterator[Expression]:
        pending = [self]
        while pending:
            expression = pending.pop()
            yield expression
            pending.extend(reversed(expression.children))

    def names(self) -> list[Name]:
        return [part for part in self.walk() if isinstance(part, Name)]


@dataclass(frozen=True, eq=False)
class Number(Expression):
    value: float
    label: str
    """What it is as a label, such as "1" or "true"."""


@dataclass(frozen=True, eq=False)
class Text(Expression):
    label: str


@dataclass(frozen=True, eq=False)
class Name(Expression):
    name: str


@dataclass(frozen=True, eq=False)
class Compound(Expression):
    operands: tuple[Expression, ...]

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.operands


@dataclass(frozen=True, eq=False)
class Unary(Compound):
    operator: Literal["-", "not"]


@dataclass(frozen=True, eq=False)
class Chain(Compound):
    """Operators of one precedence, applied from the left. Flat, so that a long sum is not deep."""

    operators: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ListOf(Compound):
    pass


@dataclass(frozen=True, eq=False)
class TableOf(Compound):
    keys: tuple[Number | Text, ...]


@dataclass(frozen=True, eq=False)
class Call(Compound):
    function: str
    keywords: tuple[Name | None, ...]
    """The name given to each operand, if any."""


@dataclass(frozen=True, eq=False)
class Index(Compound):
    """The first operand, indexed by the others."""


@dataclass(frozen=True, eq=False)
class Slice(Expression):
    parts: tuple[Expression | None, Expression | None, Expression | None]

    @property
    def children(self) -> tuple[Expression, ...]:
        return tuple(part for part in self.parts if part is not None)


@dataclass(frozen=True, eq=False)
class Distribution(Expression):
    family: Family
    spelling: Spelling
    arguments: Mapping[str, Expression]
    """By the spelling's names, in its order; those left to their defaults are absent."""
    modifiers: Mapping[str, Expression]
    components: tuple[Distribution, ...] = ()

    @property
    def children(self) -> tuple[Expression, ...]:
        return (*self.arguments.values(), *self.components, *self.modifiers.values())


@dataclass(frozen=True, eq=False)
class Statement:
    kind: Literal["unknown", "derived", "observe", "impute"]
    name: str
    span: Span
    right: Expression
    groups: tuple[tuple[Name, ...], ...] = ()
    """`a[state, year]` has two entries; `skill[home | away]` has one, with two columns."""

    @property
    def distribution(self) -> Distribution:
        assert isinstance(self.right, Distribution)
        return self.right

    @property
    def group_name(self) -> str:
        return "_".join(column.name for columns in self.groups for column in columns)

    def uses(self) -> list[Name]:
        """The names it reads. A `Density` speaks of the line's own name, which is no dependence."""
        own = {
            name
            for part in self.right.walk()
            if isinstance(part, Distribution) and part.family.name == "Density"
            for name in part.arguments["formula"].names()
            if name.name == self.name
        }
        return [
            *(column for columns in self.groups for column in columns),
            *(n for n in self.right.names() if n not in own),
        ]


@dataclass(frozen=True, eq=False)
class Program:
    text: str
    statements: tuple[Statement, ...]
    """As written."""
    definitions: Mapping[str, Statement]
    """Unknowns, derived values and imputed columns, each after those it uses."""
    observations: Mapping[str, Statement]
    data_names: tuple[str, ...]
    """What the data may have to supply."""
    random: frozenset[str]
    """The definitions that depend on unknowns."""

    def data_behind(self, names: list[str], through_unknowns: bool = True) -> list[str]:
        """The data that these names are, or are defined from."""
        return [name for name in self.behind(names, through_unknowns) if name in self.data_names]

    def behind(self, names: Collection[str], through_unknowns: bool = True) -> list[str]:
        """These names, and all that they are defined from."""
        found, pending = dict.fromkeys(names), list(names)
        while pending:
            statement = self.definitions.get(pending.pop())
            if statement and (through_unknowns or statement.kind == "derived"):
                fresh = dict.fromkeys(use.name for use in statement.uses() if use.name not in found)
                found |= fresh
                pending.extend(fresh)
        return list(found)
