"""Single numbers, each with a closed form, in place of the unknowns that were integrated out or are yet to be drawn."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.exact import forms, wishart
from bayes_pp.exact.conditional import ZERO, Conditional, Part, conditional_of, unknowns_of
from bayes_pp.exact.elements import element, element_law, picked
from bayes_pp.exact.gaussian import Gaussian, is_affine
from bayes_pp.exact.mixtures import support_of
from bayes_pp.exact.rows import at_zero
from bayes_pp.exact.solution import Solution
from bayes_pp.graph import Node
from bayes_pp.graph.ranges import Range
from bayes_pp.graph.structure import tangents
from bayes_pp.model.bound import Variable

_BLOCK_CELLS = 6_000_000


@dataclass(frozen=True)
class StandIn:
    node: Node
    parts: Conditional
    tie: object = None
    """Two with the same tie are not independent given what their parts use."""


class StandIns:
    """`loose` are the variables that the solution does not have, since nothing observed depends on them."""

    def __init__(self, solution: Solution, loose: Mapping[str, Variable]) -> None:
        self.solution, self.loose = solution, loose
        self.all: dict[str, StandIn] = {}
        """Each after those that it uses."""
        self.known: dict[str, Range] = {name: each.range for name, each in solution.unknowns.items()}
        self.gaussians = [step.gaussian for step in solution.derivation.steps if step.gaussian]
        self._linear = {name for gaussian in self.gaussians for name in gaussian.unknowns}
        self._elements: dict[tuple[str, int], Node] = {}
        self._blocks: dict[tuple[Node, int], Node | None] = {}

    def parts(self, parts: Conditional, position: int = 0) -> Conditional:
        """One element of these, less the components that have no weight there."""
        kept = [part for part in parts if not part.weight.is_constant or element(part.weight, position).array > 0]
        return tuple(part.rewritten(lambda nodes: [self.pick(node, position) for node in nodes]) for part in kept)

    def pick(self, node: Node, position: int) -> Node:
        """An element, in outer unknowns, stand-ins and the jointly Normal unknowns."""
        (node,) = (
            g.substitute([node], self.solution.aliases) if node.unknowns & self.solution.aliases.keys() else (node,)
        )
        result = picked(node, position if node.size > 1 else 0, self._leaf)
        if whole := result.unknowns - self.all.keys() - self.solution.outers.keys() - self._linear:
            raise NoExactAnswerError(f"it depends on many elements of {', '.join(sorted(whole)).replace('~', '')}")
        return result

    def _leaf(self, node: Node, position: int) -> Node | None:
        if node.op == "inverse" and len(node.unknowns) == 1:
            name, shape = next(iter(node.unknowns)), node.shape[-2:]
            if wishart.INVERSE + name in self.solution.steps:
                factor = wishart.multiple(node.args[0], g.unknown(name, shape))
                if factor is not None:
                    return self.pick(g.unknown(wishart.INVERSE + name, shape) / factor[..., None, None], position)
        if (
            node.op != "unknown"
            or node.detail in self.solution.outers
            or node.detail in self._linear
            or node.detail in self.all
        ):
            return None
        if (node.detail, position) not in self._elements:
            self._elements[node.detail, position] = self._stand_in(node.detail, position)
        return self._elements[node.detail, position]

    def _stand_in(self, name: str, position: int) -> Node:
        if name not in self.loose:
            step = self.solution.steps[name]
            tie = None if step.independent else name.removeprefix(wishart.INVERSE)
            return self._add(f"{name}[{position}]", self.parts(step.laws[name], position), tie)
        variable = self.loose[name]
        parts = self.parts(conditional_of(element_law(variable, position)))
        tie = name if variable.law.event_ndim else None
        if len(parts) == 1 and parts[0].form is forms.NORMAL and not parts[0].truncated:
            # Its mean then joins the other linear terms of whatever uses it.
            mean, sd = parts[0].parameters
            return mean + self._add(f"{name}[{position}]", (Part(forms.NORMAL, (ZERO, sd)),), tie)
        return self._add(f"{name}[{position}]", parts, tie)

    def _add(self, name: str, parts: Conditional, tie: object) -> Node:
        parts = self.settled(parts)
        name = f"~{name}"
        self.all[name] = StandIn(g.unknown(name, ()), parts, tie)
        self.known[name] = support_of(parts, self.known)
        return self.all[name].node

    def settled(self, parts: Conditional) -> Conditional:
        return tuple(part.rewritten(self.without_gaussians) for part in parts)

    def without_gaussians(self, nodes: Sequence[Node]) -> list[Node]:
        """With a stand-in for each largest piece that is affine in jointly Normal unknowns."""
        for gaussian in self.gaussians:
            lines = tangents(nodes, gaussian.unknowns)
            found = {}
            for node in g.walk(nodes, lambda node, lines=lines: node in lines):  # type: ignore[misc]
                if node in lines and node.size > 1:
                    raise NoExactAnswerError(f"it is not linear in {', '.join(gaussian.unknowns)}")
                if node in lines:
                    moments = gaussian.moments(g.reshape(lines[node], (1,)))
                    stand_in = self._normal(gaussian, moments, 0, f"{', '.join(sorted(node.unknowns & self._linear))}")
                    found[node] = g.reshape(stand_in, node.shape) + at_zero(node, gaussian.unknowns)
            nodes = g.substitute(nodes, found)
        return list(nodes)

    def _normal(self, gaussian: Gaussian, moments: Node, position: int, name: str) -> Node:
        count = moments.shape[1]
        mean, sd = element(moments, position), element(moments, count + position) * gaussian.scale
        return self._add(f"{name} #{len(self.all)}", self.parts((Part(forms.NORMAL, (mean, sd)),)), gaussian)

    def in_block(self, node: Node, position: int) -> Node | None:
        """An element of an array that is all linear in jointly Normal unknowns; one pass serves its neighbours too."""
        key, (node,) = node, g.substitute([node], self.solution.aliases)
        gaussian = next((each for each in self.gaussians if node.unknowns & each.unknowns.keys()), None)
        if gaussian is None or node.unknowns - gaussian.unknowns.keys() - self.solution.outers.keys():
            return None
        outer = [self.solution.outers[name] for name in gaussian.summary.unknowns if name in self.solution.outers]
        step = int(np.clip(_BLOCK_CELLS // (outer[0].quadrature.size if outer else 1), 16, 1000))
        start = position - position % step
        if (key, start) not in self._blocks:
            flat = g.reshape(node, (node.size,))
            block = g.part(flat, start, min(start + step, node.size))
            self._blocks[key, start] = gaussian.moments(block) if is_affine([node], gaussian.unknowns) else None
        moments = self._blocks[key, start]
        return moments and self._normal(gaussian, moments, position - start, "element")

    def behind(self, names: Iterable[str]) -> list[StandIn]:
        """The stand-ins among these names, and all that they use; each after those that it uses."""
        found: dict[str, StandIn] = {}
        for name in sorted(self.all.keys() & set(names)):
            found |= {
                each.node.detail: each for each in (*self.behind(unknowns_of(self.all[name].parts)), self.all[name])
            }
        return list(found.values())

    def require_independence(self, names: Iterable[str]) -> None:
        names = set(names)
        used = self.behind(names)
        # One that was drawn given another with its tie depends on it openly, unless something else uses that one too.
        for each in used:
            names |= {other for other in unknowns_of(each.parts) & self.all.keys() if self.all[other].tie != each.tie}
        ties = [each.tie for each in used if each.tie is not None and each.node.detail in names]
        if len(set(ties)) < len(ties):
            raise NoExactAnswerError("it is not linear in several unknowns that depend on each other")


def scaled(parts: Conditional, slope: Node, offset: Node) -> Conditional | None:
    """Of slope × the value + offset."""
    if any(part.truncated or part.form.discrete for part in parts):
        return None
    found = []
    for part in parts:
        if part.form in (forms.NORMAL, forms.STUDENT_T):
            *df, centre, spread = part.parameters
            size = g.apply("abs", slope)
            found.append(replace(part, parameters=(*df, slope * centre + offset, spread * size)))
        elif part.form is forms.BETA and (slope + offset).is_constant and (slope + offset).array == 0:
            # As the mirrored Beta, since 1 - x would round a tail near zero away.
            mirrored = replace(part, parameters=part.parameters[::-1])
            found += [mirrored] if offset.array == 1 else scaled((mirrored,), offset, ZERO) or ()
        else:
            found.append(Part(forms.moved(part.form), (offset, slope, *part.parameters), weight=part.weight))
    return tuple(found)
