"""A closed form whose parameters are graphs in other unknowns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.exact import forms
from bayes_pp.exact.forms import Form
from bayes_pp.families import Law
from bayes_pp.graph import Array, Node
from bayes_pp.graph.operations import Routine
from bayes_pp.graph.ranges import complement

ZERO, ONE = g.number(0), g.number(1)
_NEVER_NEGATIVE = ("sd", "sdlog", "scale", "rate", "shape", "df", "a", "b", "n", "p", "successes", "minimum")


def call(function: Callable[..., Array], *operands: g.Operand, cost: float = 20) -> Node:
    """An elementwise NumPy function as a node. `node.detail.compute` is that function."""
    return g.apply("call", *operands, detail=Routine(function, (0,) * len(operands), cost=cost))


@dataclass(frozen=True, eq=False)
class Part:
    """One component of a mixture, truncated if it has bounds. Its nodes broadcast against each other."""

    form: Form
    parameters: tuple[Node, ...]
    lower: Node | None = None
    upper: Node | None = None
    weight: Node = ONE

    @property
    def truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def nodes(self) -> list[Node]:
        return [self.weight, *self.parameters, *(end for end in (self.lower, self.upper) if end is not None)]

    def rewritten(self, rewrite: Callable[[Sequence[Node]], Sequence[Node]]) -> Part:
        new = iter(rewrite(self.nodes))
        weight, parameters = next(new), tuple(next(new) for _ in self.parameters)
        lower, upper = (None if end is None else next(new) for end in (self.lower, self.upper))
        return Part(self.form, parameters, lower, upper, weight)

    def at(self, arrays: Sequence[Array]) -> Fixed:
        """Given a value for each of `nodes`."""
        weight, *rest = arrays
        count = len(self.parameters)
        ends = iter(rest[count:])
        lower, upper = (None if end is None else next(ends) for end in (self.lower, self.upper))
        return Fixed(self.form, tuple(rest[:count]), lower, upper, weight)

    def fixed(self) -> Fixed:
        return self.at([node.array for node in self.nodes])

    def margins(self) -> list[Node]:
        """None of these is negative where the parameters are allowed."""
        named = dict(zip(self.form.parameters, self.parameters, strict=True))
        found = [
            node for name, node in named.items() if name in _NEVER_NEGATIVE or (name == "mean" and self.form.discrete)
        ]
        found += [complement(named["p"])] if "p" in named else []
        return [self.weight, *found, *([named["upper"] - named["lower"]] if "upper" in named else [])]

    def log_density(self, value: Node) -> Node:
        logs = call(lambda x, *arrays: self.at(arrays).log_density(x) + np.log(arrays[0]), value, *self.nodes, cost=60)
        for node in self.margins():
            logs = logs if node.is_constant else g.where(g.less(node, 0), -np.inf, logs)
        return logs


type Conditional = tuple[Part, ...]


def unknowns_of(parts: Sequence[Part]) -> frozenset[str]:
    return frozenset().union(*(node.unknowns for part in parts for node in part.nodes))


@dataclass(frozen=True, eq=False)
class Fixed:
    """A part with arrays for nodes. Values may lie anywhere. Callers silence NumPy's warnings."""

    form: Form
    parameters: tuple[Array, ...]
    lower: Array | None
    upper: Array | None
    weight: Array

    @property
    def truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    def support(self) -> tuple[Array, Array]:
        lower, upper = self.form.support(*self.parameters)
        return (
            np.asarray(lower if self.lower is None else np.maximum(lower, self.lower)),
            np.asarray(upper if self.upper is None else np.minimum(upper, self.upper)),
        )

    def _tail(self, x: Array, above: bool = False) -> Array:
        lower, upper = self.form.support(*self.parameters)
        if self.form is forms.NORMAL:
            return (self.form.survival if above else self.form.cdf)(x, *self.parameters)
        x = np.floor(x) if self.form.discrete and self.form is not forms.POINT else x
        inside = np.where((x >= lower) & (x < upper), x, np.where(np.isfinite(lower), lower, 0))
        found = (self.form.survival if above else self.form.cdf)(inside, *self.parameters)
        return np.where(x >= upper, 1.0 - above, np.where(x < lower, 0.0 + above, found))

    def _up_to(self, x: Array) -> Array:
        """The mass from the lower bound to x, taken in the nearer tail."""
        if self.lower is None:
            return self._tail(x)
        start = self.lower - self.form.discrete
        before = self._tail(start)
        return np.where(before < 0.5, self._tail(x) - before, self._tail(start, True) - self._tail(x, True))

    def mass(self) -> Array:
        """Of the untruncated form, between the bounds."""
        return self._up_to(np.array(np.inf) if self.upper is None else self.upper)

    def _divisor(self) -> Array:
        """Truncating a mixture may leave a component no mass, and so no weight."""
        return np.where(self.weight > 0, self.mass(), 1)

    def cdf(self, x: Array) -> Array:
        return np.clip(self._up_to(x) / self._divisor(), 0, 1) if self.truncated else self._tail(x)

    def log_density(self, x: Array) -> Array:
        lower, upper = self.support()
        inside = (x >= lower) & (x <= upper) & np.isfinite(x)
        if self.form.discrete and self.form is not forms.POINT:
            inside = inside & (x == np.floor(x))
        logs = self.form.log_density(x, *self.parameters)
        logs = np.where(inside & ~np.isnan(logs), logs, -np.inf)
        return logs - np.log(self._divisor()) if self.truncated else logs


def conditional_of(law: Law) -> Conditional:
    """For a law of one number."""
    if law.components:
        weights = [g.take(law.parameters[0], k, -1) for k in range(len(law.components))]
        pairs = zip(weights, law.components, strict=True)
        return tuple(replace(part, weight=w * part.weight) for w, each in pairs for part in conditional_of(each))
    form, parameters = forms.form_of(law.family), law.parameters
    match law.family.name:
        case "Categorical":
            p = parameters[0]
            return tuple(Part(forms.POINT, (g.number(k),), weight=g.take(p, k, -1)) for k in range(p.shape[-1]))
        case "Bernoulli":
            form, parameters = forms.BINOMIAL, (ONE, *parameters)
        case "Exponential":
            form, parameters = forms.GAMMA, (ONE, *parameters)
            if law.lower is not None and law.lower.unknowns and law.upper is None:
                # It has no memory.
                return (Part(forms.moved(form), (g.apply("maximum", law.lower, 0), ONE, *parameters)),)
        case "NegativeBinomial" | "Geometric":
            successes, p = parameters if len(parameters) == 2 else (ONE, *parameters)
            form, parameters = forms.NEGATIVE_BINOMIAL, (successes * complement(p) / p, successes)
            if law.family.name == "Geometric":
                form, parameters = forms.moved(form), (ONE, ONE, *parameters)
    if form is None:
        raise NoExactAnswerError(f"{law.family.name} has no cdf in closed form")
    return (Part(form, parameters, law.lower, law.upper),)
