"""New graphs from old ones. Nothing here recurses, so a sum of a thousand terms is safe."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from bayes_pp.graph.nodes import Node, Operand, apply, as_node, broadcast, cores, reshape, take, transpose
from bayes_pp.graph.operations import REDUCTIONS, SCANS


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node once, arguments first. Constants, and nodes that `stop` accepts, are leaves."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, ready = pending.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if node.value is None and not (stop and stop(node)):
                pending.extend((arg, False) for arg in reversed(node.args))
    return order


type Replacements = Mapping[str, Node] | Mapping[Node, Node] | Mapping[str | Node, Node]


def _rewrite(
    roots: Sequence[Node], replacements: Replacements, rebuild: Callable[[Node, list[Node]], Node]
) -> dict[Node, Node]:
    """The nodes that change, and what they become. A name as key stands for that unknown."""
    table: dict[str | Node, Node] = dict(replacements.items())
    changed: dict[Node, Node] = {}
    for node in walk(roots, table.__contains__):
        key = node.detail if node.op == "unknown" and node not in table else node
        if key in table:
            changed[node] = table[key]
        elif node.value is None and any(arg in changed for arg in node.args):
            changed[node] = rebuild(node, [changed.get(arg, arg) for arg in node.args])
    return changed


def substitute(roots: Sequence[Node], replacements: Replacements) -> list[Node]:
    """Put nodes of the same shape in place of unknowns (by name) or of other nodes."""
    changed = _rewrite(roots, replacements, lambda node, args: apply(node.op, *args, detail=node.detail))
    return [changed.get(root, root) for root in roots]


def lift(roots: Sequence[Node], replacements: Replacements) -> list[Node]:
    """As `substitute`, but each replacement has one more axis in front, of one common length.

    Every result has that axis too; it has length one where nothing was replaced.
    """
    changed = _rewrite(roots, replacements, _lift)
    return [changed[root] if root in changed else reshape(root, (1, *root.shape)) for root in roots]


def _lift(node: Node, args: list[Node]) -> Node:
    lifted = [new.ndim > old.ndim for new, old in zip(args, node.args, strict=True)]
    count = args[lifted.index(True)].shape[0]

    def padded(arg: Node, rank: int) -> Node:
        return reshape(arg, (count, *(1,) * (rank - arg.ndim + 1), *arg.shape[1:]))

    if (core := cores(node.op, node.detail, len(args))) is not None:
        rank = max(old.ndim - c for old, c in zip(node.args, core, strict=True))
        args = [padded(arg, rank + c) if up else arg for arg, c, up in zip(args, core, lifted, strict=True)]
        return apply(node.op, *args, detail=node.detail)
    match node.op:
        case "reshape":
            return reshape(args[0], (count, *node.shape))
        case "broadcast":
            return broadcast(padded(args[0], node.ndim), (count, *node.shape))
        case "transpose":
            return transpose(args[0], (0, *(axis + 1 for axis in node.detail)))
        case "concatenate":
            parts = [broadcast(new, (count, *old.shape)) for new, old in zip(args, node.args, strict=True)]
            return apply("concatenate", *parts, detail=node.detail + 1)
        case "scatter":
            return apply("scatter", *args, detail=(node.detail[0] + 1, node.detail[1]))
        case "take" if lifted[1]:
            return _lift_index(args[0], args[1], node.detail, lifted[0])
    return apply(node.op, *args, detail=node.detail + 1)


def _lift_index(source: Node, index: Node, axis: int, both: bool) -> Node:
    count = index.shape[0]
    if both:
        # Merge the new axis into the indexed one, so that one flat index addresses both.
        source = transpose(source, (*range(1, axis + 1), 0, *range(axis + 1, source.ndim)))
        length = source.shape[axis + 1]
        source = reshape(source, (*source.shape[:axis], count * length, *source.shape[axis + 2 :]))
        index = index + (np.arange(count) * length).reshape(count, *(1,) * (index.ndim - 1))
    result = take(source, index, axis)
    return transpose(result, (axis, *range(axis), *range(axis + 1, result.ndim)))


def _sources(node: Node, axis: int) -> list[int | None] | None:
    """The axis of each argument that `axis` of the result runs along, or None if it mixes their elements."""
    if node.value is not None or not node.args:
        return None
    first = node.args[0]
    if (core := cores(node.op, node.detail, len(node.args))) is not None:
        rank = max(arg.ndim - c for arg, c in zip(node.args, core, strict=True))
        if axis >= rank:
            by_row = node.op in ("matvec", "matmul") and axis == rank
            return [first.ndim - 2, None] if by_row else None
        axes = [axis - rank + arg.ndim - c for arg, c in zip(node.args, core, strict=True)]
        return [
            a if a >= 0 and arg.shape[a] == node.shape[axis] else None for a, arg in zip(axes, node.args, strict=True)
        ]
    match node.op:
        case "broadcast":
            inner = axis - node.ndim + first.ndim
            return [inner if inner >= 0 and first.shape[inner] == node.shape[axis] else None]
        case "reshape" if [n for n in node.shape if n != 1] == [n for n in first.shape if n != 1]:
            long = [a for a, n in enumerate(first.shape) if n != 1]
            return [long[sum(n != 1 for n in node.shape[:axis])]] if node.shape[axis] != 1 else None
        case "transpose":
            return [node.detail[axis]]
        case "take":
            inner = axis - node.detail
            if 0 <= inner < node.args[1].ndim:
                return [None, inner]
            return [axis if inner < 0 else axis - node.args[1].ndim + 1, None]
        case op if op in REDUCTIONS:
            return [axis + (axis >= node.detail)]
        case op if (op == "concatenate" or op in SCANS) and axis != node.detail:
            return [axis] * len(node.args)
    return None


def row_leaves(
    roots: Sequence[tuple[Node, int]],
) -> tuple[dict[tuple[Node, int], list[int | None] | None], list[tuple[Node, int]]]:
    """Follow an axis of each root down the graph: the route, arguments first, and the nodes where it ends."""
    route: dict[tuple[Node, int], list[int | None] | None] = {}
    pending = [(root, False) for root in roots]
    while pending:
        key, ready = pending.pop()
        if key in route:
            continue
        axes = _sources(*key)
        if ready or axes is None:
            route[key] = axes
        else:
            pending.append((key, True))
            pending.extend(((arg, a), False) for arg, a in zip(key[0].args, axes, strict=True) if a is not None)
    return route, [key for key, axes in route.items() if axes is None]


def select(roots: Sequence[tuple[Node, int]], rows: Operand) -> list[Node]:
    """Keep only `rows` along an axis of each root, choosing among the data so that no other row is computed."""
    index = as_node(rows)
    chosen: dict[tuple[Node, int], Node] = {}
    for (node, axis), axes in row_leaves(roots)[0].items():
        if axes is None:
            chosen[node, axis] = take(node, index, axis)
            continue
        args = [arg if a is None else chosen[arg, a] for arg, a in zip(node.args, axes, strict=True)]
        shape = (*node.shape[:axis], index.size, *node.shape[axis + 1 :])
        result = apply(node.op, *args, detail=shape if node.op in ("reshape", "broadcast") else node.detail)
        chosen[node, axis] = broadcast(result, shape)
    return [chosen[root] for root in roots]
