"""Write a schedule as one function, `void body(data, work)`.

`data` holds what was computed when binding, and `work` everything else; both are laid out here. Buffers are
padded, so a loop reads whole vectors to its end and masks only what it adds up or writes.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from bayes_pp.jit.algebra import IDENTITY
from bayes_pp.jit.builder import Function, Value
from bayes_pp.jit.expr import BOOLEAN, POINT, Axes, Axis, Expr, size_of, volume
from bayes_pp.jit.instructions import ARITHMETIC, MOST_INLINED, Instructions, as_number
from bayes_pp.jit.schedule import Loop, Task, compared_exactly, has_own_buffer, schedule
from bayes_pp.jit.tensor import row_major

_ARRAYS = frozenset({"point", "data", "table", "array", "perform", "routine"})
# From this many rounds, a loop's speed matters more than the time to compile it.
_HOT = 256
# A loop with at most `_LIGHT` operations takes `_WIDEST` vectors at a time.
_LIGHT = 3
_WIDEST = 4
# Long sums are taken block by block, which bounds their rounding error and keeps a block in the cache.
_BLOCK = 4096
# The processor cannot follow this many long columns by itself, so they are asked for `_AHEAD` elements early.
_MANY_COLUMNS = 8
_AHEAD = 128


def stored_kind(x: Expr) -> str:
    """The type of `x` in memory."""
    if x.op == "index":
        return "i64"
    return "i8" if x.op in BOOLEAN and x.level < POINT else "double"


def stored_count(x: Expr) -> int:
    """How many elements `x` has in memory."""
    return size_of(x) if x.op in _ARRAYS else volume(x.axes)


@dataclass
class Layout:
    """Where each buffer starts in a block of memory, in words of eight bytes."""

    padding: int
    starts: dict[Expr, int] = field(default_factory=dict)
    size: int = 0

    def place(self, x: Expr) -> int:
        if x not in self.starts:
            self.starts[x] = self.size
            count = stored_count(x)
            words = count + self.padding if x.axes or x.op in _ARRAYS else 1
            if words > 1:
                self.starts[x] = self.size = -(-self.size // 8) * 8
            self.size += -(-words // 8) if stored_kind(x) == "i8" else words
        return self.starts[x]


class Emitter:
    """The code between loops, and the memory that loops share."""

    def __init__(self, point: Expr, results: Expr, lanes: int) -> None:
        self.code = Function("body", ["ptr", "ptr"])
        self.lanes = lanes
        self.data, self.work = Layout(lanes * _WIDEST), Layout(lanes * _WIDEST)
        self.work.place(point)
        self.work.place(results)
        self.exact = compared_exactly([results])
        self._scalars: dict[Expr, Value] = {}
        self._instructions = Instructions()
        self._cleared: set[Expr] = set()
        for step in schedule([results]):
            if isinstance(step, Loop):
                _LoopEmitter(self, step).write()
            else:
                self._step(step)
        self.code.finish()

    def buffer(self, x: Expr) -> Value:
        data, work = self.code.parameters
        return work.offset(self.work.place(x)) if x.level == POINT else data.offset(self.data.place(x))

    def prepare(self, target: Expr) -> Value:
        """An array that is about to be written; one that sums is cleared the first time."""
        if target.attr[1] == "add" and target not in self._cleared:
            self._cleared.add(target)
            self.code.clear(self.buffer(target), self.code.integer(size_of(target)))
        return self.buffer(target)

    def read(self, x: Expr, position: Value | int, lanes: int) -> Value:
        kind = stored_kind(x)
        value = self.buffer(x).offset(position, kind).load(kind, lanes)
        return value.differs(0) if kind == "i8" else value

    def scalar(self, root: Expr) -> Value:
        """An expression without axes. Its register serves all the code that follows."""
        stack = [root]
        while stack:
            x = stack[-1]
            operands = () if has_own_buffer(x) else x.args[1:] if x.op == "load" else x.args
            missing = [arg for arg in operands if arg not in self._scalars]
            if missing:
                stack += missing
            elif stack.pop() not in self._scalars:
                self._scalars[x] = self._scalar(x)
        return self._scalars[root]

    def set_scalar(self, x: Expr, value: Value) -> None:
        self._scalars[x] = value

    def _scalar(self, x: Expr) -> Value:
        if x.op == "const":
            return self.code.literal(x.attr)
        if has_own_buffer(x):
            return self.read(x, 0, 1)
        if x.op == "load":
            return self.buffer(x.args[0]).offset(self._position(x.args[1])).load()
        return self._instructions.write(x.op, [self._scalars[arg] for arg in x.args])

    def _position(self, address: Expr) -> Value | int:
        return int(address.attr) if address.op == "const" else as_number(self.scalar(address)).cast("fptosi", "i64")

    def _step(self, task: Task) -> None:
        x = task.value
        match task.kind, task.target, task.address:
            case "call", _, _:
                routine = x.attr[1]
                self.code.run(f"shared.{routine.name}", self.buffer(x), *map(self.buffer, x.args), *routine.sizes)
            case "gather", _, Expr() as index:
                self.code.run("shared.gather", *map(self.buffer, (x, x.args[0], index)), volume(x.axes))
            case "scatter", Expr() as target, Expr() as index:
                buffers = self.prepare(target), self.buffer(x), self.buffer(index)
                self.code.run(f"shared.scatter_{target.attr[1]}", *buffers, volume(x.axes))
            case "write", Expr() as target, Expr() as address:
                value = as_number(self.scalar(x))
                cell = self.prepare(target).offset(self._position(address))
                cell.store(cell.load() + value if target.attr[1] == "add" else value)


class _LoopEmitter:
    """One nest of loops, vectorised along its last and longest axis."""

    def __init__(self, outer: Emitter, loop: Loop) -> None:
        self.outer = outer
        self.code = outer.code
        self.loop = loop
        self.axis = loop.axes[-1]
        # A loop that does little else would wait on its running sum, so it takes several vectors at a time.
        light = len(loop.body) + len(loop.tasks) <= _LIGHT and self.axis.length >= _HOT
        light = light and all(x.op in ARITHMETIC for x in loop.body)
        self.lanes = outer.lanes * (_WIDEST if light else 1)
        self.hot = volume(loop.axes) >= _HOT
        self.instructions = Instructions(MOST_INLINED if self.hot else 0)
        self.values: dict[Expr, Value] = {}
        self.counters: dict[Axis, Value] = {}
        self.reciprocals: dict[Expr, tuple[Value, Value]] = {}
        self.mask: Value | None = None

    def write(self) -> None:
        code, length, zero = self.code, self.axis.length, self.code.integer(0)
        self._before()
        folded = [task.value for task in self.loop.tasks if task.kind == "reduce" and self.axis in task.value.attr[1]]
        carried = [code.literal(IDENTITY[x.attr[0]], lanes=self.lanes) for x in folded]
        blocked = length > 2 * _BLOCK
        with ExitStack() as outer:
            start, stop = zero, code.integer(length)
            if blocked:
                start = outer.enter_context(code.loop(zero, stop, _BLOCK))
                stop = (start + _BLOCK).intrinsic("smin", stop)
            for axis in self.loop.axes[:-1]:
                self.counters[axis] = outer.enter_context(code.loop(zero, code.integer(axis.length)))
            with ExitStack() as inner:
                single = length <= self.lanes
                position = zero if single else inner.enter_context(code.loop(start, stop, self.lanes, carried))
                self._body(position)
                carried[:] = [self._accumulate(x, sofar) for x, sofar in zip(folded, carried, strict=True)]
            self.counters[self.axis] = start
            for x, lanes in zip(folded, carried, strict=True):
                value = lanes.fold(ARITHMETIC[x.attr[0]])
                if blocked or len(self.loop.axes) > 1:
                    self._reduce_in_memory(x, value)
                else:
                    self.outer.set_scalar(x, value)

    def _before(self) -> None:
        """What does not change within the loop."""
        operands = [arg for x in self.loop.body for arg in x.args] + [
            task.value for task in self.loop.tasks if task.target
        ]
        for x in operands:
            if not x.axes and x.op != "const":
                self.values[x] = self.outer.scalar(x).splat(self.lanes)
        for x in self.loop.body if self.hot else ():
            if x.op == "div" and not x.args[1].axes and x not in self.outer.exact:
                # With a second factor, this holds also where the reciprocal itself is out of range.
                divisor = as_number(self.outer.scalar(x.args[1]))
                scale = (abs(divisor) < 1e-300).select(2.0**100, (abs(divisor) > 1e300).select(2.0**-100, 1.0))
                self.reciprocals[x] = (1.0 / (divisor * scale)).splat(self.lanes), scale.splat(self.lanes)
        for task in self.loop.tasks:
            if task.target:
                self.outer.prepare(task.target)

    def _body(self, position: Value) -> None:
        self.counters[self.axis] = position
        if self.axis.length % self.lanes:
            numbers = "<" + ", ".join(f"i64 {lane}" for lane in range(self.lanes)) + ">"
            self.mask = Value(self.code, numbers, "i64", self.lanes) < (self.axis.length - position).splat(self.lanes)
        for x in self.loop.body:
            if x in self.reciprocals:
                reciprocal, scale = self.reciprocals[x]
                self.values[x] = as_number(self._value(x.args[0])) * reciprocal * scale
            else:
                self.values[x] = self.instructions.write(x.op, [self._value(arg) for arg in x.args])
        columns = [x for x in self.values if x.level < POINT and x.axes == self.loop.axes and x.op not in BOOLEAN]
        if self.axis.length > 2 * _BLOCK and len(columns) >= _MANY_COLUMNS:
            for x in columns:
                self.code.prefetch(self.outer.buffer(x).offset(self._own_position(x.axes)).offset(_AHEAD))
        for x in self.loop.kept:
            value = self._value(x) if x.op == "index" else as_number(self._value(x))
            if x.op == "index" and self.mask:
                # A gather reads a little past the last index.
                value = self.mask.select(value, 0)
            cell = self.outer.buffer(x).offset(self._own_position(x.axes))
            if len(x.axes) > 1:
                self._store(cell, value)
            else:
                cell.store(value)
        for task in self.loop.tasks:
            if task.target and task.address:
                cell = self.outer.buffer(task.target).offset(self._address(task.address))
                self._store(cell, as_number(self._value(task.value)), adding=task.target.attr[1] == "add")
            elif self.axis in task.value.axes:
                self._reduce_in_memory(task.value, as_number(self._value(task.value.args[0])))

    def _store(self, cell: Value, value: Value, adding: bool = False) -> None:
        if adding or self.mask:
            old = cell.load(value.kind, self.lanes)
            value = ARITHMETIC["add"](old, value) if adding else value
            value = self.mask.select(value, old) if self.mask else value
        cell.store(value)

    def _accumulate(self, x: Expr, sofar: Value) -> Value:
        kind, term, mask = x.attr[0], x.args[0], self.mask
        if kind == "add" and term.op == "chain" and term in self.loop.body:
            # One mask then serves the sums for all the columns of a matrix.
            cotangent, slope = (as_number(self._value(arg)) for arg in term.args)
            mask = cotangent.differs(0.0) & mask if mask else cotangent.differs(0.0)
            return mask.select(cotangent.fma(slope, sofar), sofar)
        result = ARITHMETIC[kind](sofar, as_number(self._value(term)))
        return mask.select(result, sofar) if mask else result

    def _reduce_in_memory(self, x: Expr, value: Value) -> None:
        kind, along = x.attr
        cell = self.outer.buffer(x).offset(self._own_position(x.axes))
        first = self._linear(0, [(axis, 1) for axis in along]).equals(0)
        value = ARITHMETIC[kind](first.select(IDENTITY[kind], cell.load(lanes=value.lanes)), value)
        if value.lanes > 1:
            self._store(cell, value)
        else:
            cell.store(value)

    def _linear(self, offset: int, steps: Sequence[tuple[Axis, int]]) -> Value:
        terms = [self.counters[axis] * step if step != 1 else self.counters[axis] for axis, step in steps]
        if offset or not terms:
            terms.append(self.code.integer(offset))
        return sum(terms[1:], terms[0])

    def _own_position(self, axes: Axes) -> Value:
        return self._linear(0, list(zip(axes, row_major(tuple(axis.length for axis in axes)), strict=True)))

    def _address(self, address: Expr) -> Value:
        return self._linear(*address.attr)

    def _value(self, x: Expr) -> Value:
        if x not in self.values:
            lanes = self.lanes if self.axis in x.axes else 1
            if x.op == "const":
                value = self.code.literal(x.attr, lanes=self.lanes)
            elif x.op == "load" and not has_own_buffer(x):
                value = self.outer.buffer(x.args[0]).offset(self._address(x.args[1])).load(lanes=lanes)
            else:
                value = self.outer.read(x, self._own_position(x.axes), lanes)
            self.values[x] = value.splat(self.lanes)
        return self.values[x]
