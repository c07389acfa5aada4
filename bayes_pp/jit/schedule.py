"""Decide which loops to run, in what order, and what is kept in memory between them.

Every loop reads and writes consecutive elements only. Any other access is a step of its own, a gather or
a scatter through an array of indices.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bayes_pp.jit.expr import POINT, Axes, Expr, ancestors, linear_form, node, terms_of, volume

# Bounds that an error in the last bit cannot cross.
_EDGES = (0.0, float("inf"), -float("inf"))


@dataclass(frozen=True, eq=False)
class Task:
    """One piece of work that ends in memory.

    In a loop along `axes`: "reduce" or "keep" `value`, or "write" it to `target` at `address`.
    On its own: "gather" the load `value`, "scatter" `value` to `target`, or "call" the routine `value`.
    `needs` has a bit for each task that must come first.
    """

    kind: str
    value: Expr
    needs: int
    axes: Axes = ()
    target: Expr | None = None
    address: Expr | None = None


@dataclass(frozen=True)
class Loop:
    """Tasks that run along the same axes, and the expressions computed for them, arguments first."""

    axes: Axes
    tasks: list[Task]
    body: list[Expr]
    kept: list[Expr] = field(default_factory=list)


def is_consecutive(address: Expr) -> bool:
    """Whether an address is a single one, or steps by one along its longest axis."""
    form = linear_form(address) if address.axes else None
    return not address.axes or (form is not None and form[1][-1][1] == 1)


def has_own_buffer(x: Expr) -> bool:
    """Whether `x` is in memory by its nature, so that no loop computes it in passing."""
    return x.level < POINT or x.op == "reduce" or (x.op == "load" and not is_consecutive(x.args[1]))


class _Tasks:
    """All the tasks that some arrays need, each after those that it needs."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        self.tasks: list[Task] = []
        self.needs: dict[Expr, int] = {}
        self.kept: dict[Expr, int] = {}
        for x in ancestors(roots, lambda x: x.args if x.level == POINT else ()):
            self.needs[x] = self._visit(x) if x.level == POINT else 0

    def _add(self, task: Task) -> int:
        self.tasks.append(task)
        return 1 << (len(self.tasks) - 1)

    def _in_memory(self, x: Expr) -> int:
        if has_own_buffer(x):
            return self.needs.get(x, 0)
        if x not in self.kept:
            self.kept[x] = self._add(Task("keep", x, self.needs[x], x.axes))
        return self.kept[x]

    def _operand(self, x: Expr, axes: Axes) -> int:
        return self.needs[x] if x.axes in (axes, ()) or x.op == "load" else self._in_memory(x)

    def _stored_as(self, op: str, x: Expr, axes: Axes) -> tuple[Expr, int]:
        """`x` in memory at every position of `axes`, as numbers ("spread") or as integers ("index")."""
        wrapped = x if op == "spread" and x.axes == axes else node(op, (x,), axes, axes)
        self.needs.setdefault(wrapped, self._operand(x, axes))
        return wrapped, self._in_memory(wrapped)

    def _term(self, target: Expr, value: Expr, address: Expr) -> int:
        axes = address.axes
        if is_consecutive(address):
            return self._add(
                Task("write", value, self._operand(value, axes) | self.needs[address], axes, target, address)
            )
        values, first = self._stored_as("spread", value, axes)
        index, second = self._stored_as("index", address, axes)
        return self._add(Task("scatter", values, first | second, (), target, index))

    def _visit(self, x: Expr) -> int:
        needs = 0
        if x.op == "array":
            for value, address in terms_of(x):
                needs |= self._term(x, value, address)
            return needs
        if x.op == "reduce":
            return self._add(Task("reduce", x, self.needs[x.args[0]], x.args[0].axes))
        if has_own_buffer(x):
            index, needs = self._stored_as("index", x.args[1], x.axes)
            return self._add(Task("gather", x, needs | self.needs[x.args[0]], address=index))
        for arg in x.args:
            needs |= self._operand(arg, x.axes)
        return self._add(Task("call", x, needs)) if x.op == "routine" else needs


def _batches(tasks: list[Task]) -> list[list[Task]]:
    """Order the tasks. A long loop waits as long as it can, so that it runs once with all its tasks."""
    waiting: dict[Axes, dict[int, Task]] = {}
    for position, task in enumerate(tasks):
        waiting.setdefault(task.axes, {})[position] = task
    undone = (1 << len(tasks)) - 1
    batches = []
    while undone:
        ready = {
            axes: positions
            for axes, group in waiting.items()
            if (positions := [at for at, task in group.items() if not task.needs & undone])
        }
        axes = min(ready, key=lambda axes: (bool(axes), len(ready[axes]) < len(waiting[axes]), volume(axes)))
        batches.append([waiting[axes].pop(at) for at in ready[axes]])
        undone -= sum(1 << at for at in ready[axes])
    return batches


def schedule(roots: Sequence[Expr]) -> list[Loop | Task]:
    """The steps that fill the arrays `roots`."""
    steps: list[Loop | Task] = []
    computed_in: dict[Expr, Loop] = {}

    def keep(x: Expr) -> None:
        if x not in computed_in[x].kept:
            computed_in[x].kept.append(x)

    for batch in _batches(_Tasks(roots).tasks):
        axes = batch[0].axes
        if not axes:
            steps += batch
            continue
        loop = Loop(axes, [task for task in batch if task.kind != "keep"], [])
        stack = [task.value.args[0] if task.kind == "reduce" else task.value for task in batch]
        while stack:
            x = stack.pop()
            if x.axes != axes or has_own_buffer(x) or x.op == "load":
                continue
            if x not in computed_in:
                computed_in[x] = loop
                loop.body.append(x)
                stack += x.args
            elif computed_in[x] is not loop:
                keep(x)
        loop.body.sort(key=lambda x: x.serial)
        for task in batch:
            if task.kind == "keep":
                computed_in.setdefault(task.value, loop)
                keep(task.value)
        if loop.tasks or loop.kept:
            steps.append(loop)
    return steps


def compared_exactly(roots: Sequence[Expr]) -> set[Expr]:
    """Expressions whose last bit may decide a comparison or a rounding."""

    def sensitive(x: Expr) -> bool:
        if x.op in ("lt", "le", "eq", "ne"):
            return x.args[0] is not x.args[1] and not any(arg.op == "const" and arg.attr in _EDGES for arg in x.args)
        return x.op in ("floor", "ceil", "trunc", "rint", "fmod")

    def follow(x: Expr) -> Sequence[Expr]:
        return x.args if x.level == POINT else ()

    return set(ancestors(filter(sensitive, ancestors(roots, follow)), follow))
