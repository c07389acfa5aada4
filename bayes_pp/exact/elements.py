"""One element of an array or of a law, as graphs of single numbers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.exact.conditional import ZERO
from bayes_pp.families import FAMILIES, Law
from bayes_pp.graph import Node
from bayes_pp.graph.nodes import cores
from bayes_pp.graph.operations import REDUCTIONS, SCANS, compute
from bayes_pp.graph.ranges import MOVES
from bayes_pp.model.bound import Variable

_LONGEST = 200

type Key = tuple[Node, int]


def element(node: Node, position: int) -> Node:
    return g.reshape(node, ()) if node.size == 1 else g.take(g.reshape(node, (node.size,)), position)


def picked(root: Node, position: int, leaf: Callable[[Node, int], Node | None]) -> Node:
    """The element at a flat position, made from only the elements it needs. `leaf` may give any of those itself."""
    done: dict[Key, Node] = {}
    recipes: dict[Key, tuple[list[Key], Callable[..., Node]]] = {}
    pending = [(root, position)]
    while pending:
        key = pending[-1]
        if key in done:
            pending.pop()
        elif key in recipes:
            done[key] = recipes[key][1](*(done[need] for need in recipes[key][0]))
        elif key[0].is_constant:
            done[key] = element(*key)
        elif (found := leaf(*key)) is not None:
            done[key] = found
        elif (recipe := _recipe(*key)) is None:
            done[key] = element(*key)
        else:
            recipes[key] = recipe
            pending += recipe[0]
    return done[root, position]


def _positions(shape: g.Shape) -> g.Array:
    return np.arange(int(np.prod(shape))).reshape(shape)


def _spread(arg: Node, shape: g.Shape, position: int) -> Key:
    index = np.unravel_index(position, shape)[len(shape) - arg.ndim :]
    return arg, int(np.ravel_multi_index(index, arg.shape, mode="clip")) if arg.shape else 0


def _recipe(node: Node, position: int) -> tuple[list[Key], Callable[..., Node]] | None:
    op, args = node.op, node.args
    if not args:
        return None
    if op == "multiply" and any(a.is_constant and not a.array.flat[_spread(a, node.shape, position)[1]] for a in args):
        return [], lambda: ZERO
    if op == "where" and args[0].is_constant:
        branch = args[1] if args[0].array.flat[_spread(args[0], node.shape, position)[1]] else args[2]
        return [_spread(branch, node.shape, position)], lambda new: new
    if (
        (core := cores(op, node.detail, len(args))) is not None
        and not any(core)
        and not getattr(node.detail, "shape", ())
    ):
        return [_spread(arg, node.shape, position) for arg in args], lambda *new: g.apply(op, *new, detail=node.detail)
    if op == "take" and not args[1].is_constant:
        return _choice(node, position)
    if op in ("reshape", "broadcast"):
        return [(args[0], position) if op == "reshape" else _spread(args[0], node.shape, position)], lambda new: new
    if op in MOVES:
        sources = args if op == "concatenate" else args[:1]
        starts = np.cumsum([0, *(arg.size for arg in sources)])
        marks = [start + _positions(arg.shape) for start, arg in zip(starts, sources, strict=False)]
        found = compute(op, node.detail, *marks, *(arg.array for arg in args[len(sources) :])).flat[position]
        source = int(np.searchsorted(starts, found, side="right")) - 1
        return [(sources[source], int(found - starts[source]))], lambda new: new
    if op == "matvec" and (length := args[1].shape[-1]) <= _LONGEST:
        row, rows = range(position * length, (position + 1) * length), (*node.shape, length)
        vector = g.expand(args[1], -2)
        needs = [_spread(args[0], rows, i) for i in row] + [(args[1], _spread(vector, rows, i)[1]) for i in row]
        return needs, lambda *new: sum((a * b for a, b in zip(new[:length], new[length:], strict=True)), ZERO)
    if (op in REDUCTIONS or op in SCANS) and args[0].shape[node.detail] <= _LONGEST:
        index = list(np.unravel_index(position, node.shape))
        place = int(index.pop(node.detail)) if op in SCANS else 0
        needs = [(args[0], int(i)) for i in np.moveaxis(_positions(args[0].shape), node.detail, -1)[tuple(index)]]
        if op in ("sum", "cumsum"):
            return needs[: place + 1] if op == "cumsum" else needs, lambda *new: sum(new, ZERO)
        return needs, lambda *new: element(g.along(op, g.stack(new)), place)
    return None


def _choice(node: Node, position: int) -> tuple[list[Key], Callable[..., Node]] | None:
    """Indexing by a discrete unknown."""
    (source, index), axis = node.args, node.detail
    if source.shape[axis] > _LONGEST or source.is_constant:
        return None
    place = np.unravel_index(position, node.shape)
    own = place[axis : axis + index.ndim]
    options = np.moveaxis(_positions(source.shape), axis, -1)[place[:axis] + place[axis + index.ndim :]]
    needs = [(index, int(np.ravel_multi_index(own, index.shape)) if own else 0), *((source, int(i)) for i in options)]

    def choose(chosen: Node, result: Node, *others: Node) -> Node:
        for k, other in enumerate(others, 1):
            result = g.where(g.apply("equal", chosen, k), other, result)
        return result

    return needs, choose


def as_next_step(variable: Variable) -> Variable:
    """The next value of a series as a plain Normal; any other variable as it is."""
    if variable.past is None:
        return variable
    if variable.shape[-1] > 1:
        raise NoExactAnswerError("a series is continued by one step only")
    coefficients, sd, intercept = variable.law.parameters[:3]
    recent = g.take(variable.past, np.arange(variable.past.shape[-1])[::-1], -1)
    parameters = intercept + g.along("sum", coefficients * recent), sd
    return replace(variable, law=Law(FAMILIES["Normal"], tuple(g.expand(node, -1) for node in parameters)), past=None)


def element_law(variable: Variable, position: int) -> Law:
    """The law of one element, with the other elements of its vector integrated out. Its nodes have one value."""
    law = variable.law
    if variable.ordered:
        raise NoExactAnswerError(f"{variable.name} is ordered")
    law = _elementwise(law)
    events = [node.shape[node.ndim - core :] for node, core in law.nodes()]
    row = np.unravel_index(position, variable.shape)
    nodes = []
    for (node, core), event in zip(law.nodes(), events, strict=True):
        batch = node.shape[: node.ndim - core]
        index = int(np.ravel_multi_index(row[len(row) - len(batch) :], batch, mode="clip")) if batch else 0
        nodes.append(g.take(g.reshape(node, (int(np.prod(batch)), *event)), index) if batch else node)
    return law.with_nodes(iter(nodes))


def _elementwise(law: Law) -> Law:
    """A law of numbers that broadcasts against the elements of this one's vectors."""
    if not law.event_ndim:
        return law
    if law.components:
        return Law(law.family, (g.expand(law.parameters[0], -2),), tuple(map(_elementwise, law.components)))
    match law.family.name, law.parameters:
        case "MvNormal", (mean, cov):
            return Law(FAMILIES["Normal"], (mean, g.sqrt(g.diagonal(cov))))
        case "MvStudentT", (df, loc, scale):
            return Law(FAMILIES["StudentT"], (g.expand(df, -1), loc, g.sqrt(g.diagonal(scale))))
        case "Multinomial", (n, p):
            return Law(FAMILIES["Binomial"], (g.expand(n, -1), p))
        case "Dirichlet" | "DirichletMultinomial", (*trials, a):
            family = FAMILIES["BetaBinomial" if trials else "Beta"]
            return Law(family, (*(g.expand(n, -1) for n in trials), a, g.expand(g.along("sum", a), -1) - a))
    raise NoExactAnswerError(f"one element of a {law.family.name} has no closed form")
