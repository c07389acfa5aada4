"""A continuous unknown that is only compared with data, such as a change point in continuous time.

Its likelihood is a staircase, which gives NUTS no slope to follow. All that matters is which two data values it
falls between: that is a finite discrete unknown, and given it, the value follows the prior.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families import FAMILIES, Law
from bayes_pp.graph import Array, Node
from bayes_pp.model import forward
from bayes_pp.model.bound import BoundModel, Variable


@dataclass(frozen=True, eq=False)
class Threshold:
    variable: Variable
    lows: Array
    highs: Array
    """The ends of each interval that has some of the prior's mass."""
    log_odds: Node
    """Of the chosen interval's prior mass against an equal share. A law's own probabilities could round to zero."""

    def draw(self, values: dict[str, Array], count: int, rng: np.random.Generator) -> dict[str, Array]:
        """The unknown's value, in place of its interval's number."""
        name, chosen = self.variable.name, values[self.variable.name].astype(np.intp)
        within = replace(self.variable, law=self.variable.law.truncate(g.unknown("low", ()), g.unknown("high", ())))
        return {name: forward.draw(within, {"low": self.lows[chosen], "high": self.highs[chosen]}, count, rng)}


def as_intervals(bound: BoundModel) -> tuple[BoundModel, tuple[Threshold, ...]]:
    """The model with each such unknown standing for the number of its interval."""
    thresholds = []
    for variable in list(bound.unknowns.values()):
        if (edges := _compared_with(variable, bound)) is None:
            continue
        lows, highs = np.r_[-np.inf, edges], np.r_[edges, np.inf]
        (logs,) = g.evaluate([variable.law.log_mass(g.data(lows), g.data(highs))], {})
        if not abs(np.nansum(np.exp(logs)) - 1) < 1e-9:
            continue
        lows, highs, logs = (array[logs > -np.inf] for array in (lows, highs, logs))
        law = Law(FAMILIES["Categorical"], (g.data(np.full(len(logs), 1 / len(logs))),))
        interval = Variable(variable.name, (), law, variable.span, states=range(len(logs)))
        inside = np.where(np.isfinite(lows), np.nextafter(lows, np.inf), np.nextafter(highs, -np.inf))
        bound = _substituted(bound, interval, g.take(g.data(inside), interval.node))
        thresholds.append(Threshold(variable, lows, highs, g.take(g.data(logs + np.log(len(logs))), interval.node)))
    return bound, tuple(thresholds)


def _compared_with(variable: Variable, bound: BoundModel) -> Array | None:
    law, name = variable.law, variable.name
    if variable.shape or law.discrete or law.unknowns or law.components or not (law.proper and law.family.has_cdf):
        return None
    roots = [node for factor in bound.likelihood if name in factor.unknowns for node, _ in factor.nodes()]
    users = [node for node in g.walk(roots) if any(_is(arg, name) for arg in node.args)]
    others = [arg for node in users for arg in node.args if not _is(arg, name)]
    if not users or any(_is(root, name) for root in roots) or any(name in f.law.unknowns for f in bound.prior):
        return None
    if any(node.op not in ("less", "less_equal") for node in users) or not all(node.is_constant for node in others):
        return None
    edges = np.unique(np.concatenate([np.empty(0), *(node.array.ravel() for node in others)]))
    return edges[np.isfinite(edges)] if np.isfinite(edges).any() else None


def _is(node: Node, name: str) -> bool:
    return node.op == "unknown" and node.detail == name


def _substituted(bound: BoundModel, interval: Variable, value: Node) -> BoundModel:
    observed, imputed = (
        {
            name: replace(seen, likelihood=tuple(f.substitute({interval.name: value}) for f in seen.likelihood))
            for name, seen in variables.items()
        }
        for variables in (bound.observed, bound.imputed)
    )
    return replace(bound, unknowns={**bound.unknowns, interval.name: interval}, observed=observed, imputed=imputed)
