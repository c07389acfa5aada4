"""A derived value as an unknown in place of one that it rises or falls with, such as an odds ratio."""

from collections.abc import Callable

import numpy as np

from bayes_pp import graph as g
from bayes_pp.exact.conditional import ONE, ZERO, call
from bayes_pp.exact.marginals import between
from bayes_pp.exact.margins import VALUE, changed_variable
from bayes_pp.exact.problem import Problem
from bayes_pp.graph import Array, Node
from bayes_pp.graph.axes import FAR, Axis

_PROBES = np.array([-9.1, -3.2, -1.3, -0.4, 0.2, 0.9, 2.7, 8.3])
_SLOPES: dict[str, Callable[..., tuple[g.Operand, ...]]] = {
    "add": lambda y, a, b: (1, 1),
    "subtract": lambda y, a, b: (1, -1),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "power": lambda y, a, b: (b * a ** (b - 1), y * g.log(a)),
    "negative": lambda y, a: (-1,),
    "exp": lambda y, a: (y,),
    "log": lambda y, a: (1 / a,),
    "log1p": lambda y, a: (1 / (1 + a),),
    "erfc": lambda y, a: (g.exp(-a * a) * (-2 / np.sqrt(np.pi)),),
    "sqrt": lambda y, a: (0.5 / y,),
    "inv_logit": lambda y, a: (y * g.inv_logit(-a),),
}
"""Against each argument, given the result and the arguments."""


def inverted(problem: Problem, node: Node, name: str) -> Problem | None:
    """With `VALUE`, which is `node`, in place of the single number `name`; None if they are not one to one.

    That is only probed here. A turn between the probes loses mass, which `Outer` then notices.
    """
    moving = [each for each in g.walk([node]) if each.unknowns and each.op != "unknown"]
    if any(problem.unknowns[n].discrete for n in node.unknowns) or any(e.op not in _SLOPES or e.shape for e in moving):
        return None
    slopes = {each: ONE for each in g.walk([node]) if each.op == "unknown" and each.detail == name}
    for each in moving:
        pairs = zip(each.args, _SLOPES[each.op](each, *each.args), strict=True)
        if name in each.unknowns:
            slopes[each] = sum((slopes[arg] * by for arg, by in pairs if arg in slopes), ZERO)
    names = [name, *sorted(node.unknowns - {name})]
    axis, *axes = (Axis(*problem.unknowns[each].range) for each in names)

    def at(root: Node, *arrays: Array) -> Array:
        return g.evaluate([root], dict(zip(names, arrays, strict=True)))[0]

    x, *others = np.meshgrid(*(each.x(_PROBES) for each in (axis, *axes)), indexing="ij")
    ends = []
    for end in map(np.array, problem.unknowns[name].range):
        limit = at(node, end, *others)
        limit = np.where(np.isnan(limit), at(node, end.clip(-FAR, FAR), *others), limit)
        # An end that moves with the others would make an edge, which is slow to integrate over.
        if len(found := np.unique(limit[~np.isnan(limit)])) != 1:
            return None
        ends.append(float(found[0]))
    sign = np.sign(ends[1] - ends[0])
    if ends[0] == ends[1] or (sign * at(slopes[node], x, *others) < 0).any():
        return None

    def solve(value: Array, *others: Array) -> Array:
        reach = axis.x(np.array(axis.limits()))
        low, high = (np.full(np.broadcast(value, *others).shape, end) for end in np.sort(reach))
        for _ in range(64):
            middle = between(low, high)
            before = sign * at(node, middle, *others) < sign * value
            low, high = np.where(before, middle, low), np.where(before, high, middle)
        return np.where(np.isin(low, reach) | np.isin(high, reach), np.nan, high)

    root = call(solve, VALUE, *(g.unknown(each, ()) for each in names[1:]), cost=64 * (20 + 3 * len(moving)))
    (slope,) = g.substitute([slopes[node]], {name: root})
    return changed_variable(problem, name, root, slope, (min(ends), max(ends)))
