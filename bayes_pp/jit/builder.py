"""Write LLVM's text, with Python's operators for arithmetic."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

type Operand = Value | float

_SUFFIX = {"double": "f64", "i64": "i64", "i1": "i1"}


def _binary(floating: str, integer: str, swapped: bool = False) -> Callable[["Value", Operand], "Value"]:
    def method(self: "Value", other: Operand) -> "Value":
        a, b = (self.like(other), self) if swapped else (self, self.like(other))
        return self.derive(f"{floating if self.kind == 'double' else integer} {a}, {b.name}")

    return method


def _comparison(floating: str, integer: str) -> Callable[["Value", Operand], "Value"]:
    def method(self: "Value", other: Operand) -> "Value":
        test = f"fcmp {floating}" if self.kind == "double" else f"icmp {integer}"
        return self.derive(f"{test} {self}, {self.like(other).name}", "i1")

    return method


class Value:
    """A register or literal: one `kind` (double, i64, i1 or ptr), or a vector of them."""

    __slots__ = ("code", "kind", "lanes", "name", "type")

    def __init__(self, code: "Function", name: str, kind: str, lanes: int = 1) -> None:
        self.code = code
        self.name = name
        self.kind = kind
        self.lanes = lanes
        self.type = kind if lanes == 1 else f"<{lanes} x {kind}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Operand) -> "Value":
        """`other`, as a literal of this type if it is a number."""
        return other if isinstance(other, Value) else self.code.literal(other, self.kind, self.lanes)

    def derive(self, instruction: str, kind: str | None = None) -> "Value":
        """The result of an instruction without side effects, with as many lanes as this value."""
        return self.code.pure(instruction, kind or self.kind, self.lanes)

    def cast(self, how: str, kind: str) -> "Value":
        return self.derive(f"{how} {self} to {Value(self.code, '', kind, self.lanes).type}", kind)

    def intrinsic(self, name: str, *others: Operand) -> "Value":
        suffix = ("" if self.lanes == 1 else f"v{self.lanes}") + _SUFFIX[self.kind]
        return self.code.call(f"llvm.{name}.{suffix}", [self, *map(self.like, others)], self)

    def fma(self, factor: Operand, addend: Operand) -> "Value":
        """`self * factor + addend`, in one instruction where the processor has it."""
        return self.intrinsic("fmuladd", factor, addend)

    def select(self, a: Operand, b: Operand) -> "Value":
        """`a` where this flag is set, else `b`."""
        model = a if isinstance(a, Value) else b if isinstance(b, Value) else Value(self.code, "", "double", self.lanes)
        return model.derive(f"select {self}, {model.like(a)}, {model.like(b)}")

    def splat(self, lanes: int) -> "Value":
        if lanes == self.lanes:
            return self
        vector = f"<{lanes} x {self.kind}>"
        first = self.code.pure(f"insertelement {vector} poison, {self}, i64 0", self.kind, lanes)
        return first.derive(f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer")

    def lane(self, position: Operand) -> "Value":
        where = position if isinstance(position, Value) else f"i64 {position}"
        return self.code.pure(f"extractelement {self}, {where}", self.kind)

    def fold(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combine the lanes pairwise, always in the same order."""
        if self.lanes <= 2:
            return self if self.lanes == 1 else combine(self.lane(0), self.lane(1))
        half = self.lanes // 2
        picks = (", ".join(f"i32 {at}" for at in range(start, start + half)) for start in (0, half))
        shuffles = (f"shufflevector {self}, {self.type} poison, <{half} x i32> <{pick}>" for pick in picks)
        return combine(*(self.code.pure(shuffle, self.kind, half) for shuffle in shuffles)).fold(combine)

    def offset(self, count: "Value | int", kind: str = "double") -> "Value":
        """This pointer, `count` elements further on."""
        if isinstance(count, int):
            return self.derive(f"getelementptr {kind}, {self}, i64 {count}") if count else self
        return self.derive(f"getelementptr {kind}, {self}, {count}")

    def load(self, kind: str = "double", lanes: int = 1) -> "Value":
        result = self.code.fresh(kind, lanes)
        self.code.write(f"{result.name} = load {result.type}, {self}, align {1 if kind == 'i8' else 8}")
        return result

    def store(self, value: "Value") -> None:
        self.code.write(f"store {value}, {self}, align 8")

    def __neg__(self) -> "Value":
        return self.derive(f"fneg {self}")

    def __invert__(self) -> "Value":
        return self ^ 1

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__ = _binary("fsub", "sub")
    __rsub__ = _binary("fsub", "sub", swapped=True)
    __truediv__ = _binary("fdiv", "sdiv")
    __rtruediv__ = _binary("fdiv", "sdiv", swapped=True)
    __and__ = _binary("", "and")
    __or__ = _binary("", "or")
    __xor__ = _binary("", "xor")
    __lshift__ = _binary("", "shl")
    __rshift__ = _binary("", "lshr")
    __lt__ = _comparison("olt", "slt")
    __le__ = _comparison("ole", "sle")
    __gt__ = _comparison("ogt", "sgt")
    __ge__ = _comparison("oge", "sge")
    equals = _comparison("oeq", "eq")
    differs = _comparison("une", "ne")


class Function:
    """A function being written. An instruction without side effects is written only once in a scope."""

    def __init__(self, name: str, parameters: Sequence[str], lanes: int = 1) -> None:
        self.name = name
        self.parameters = [Value(self, f"%p{at}", kind, lanes) for at, kind in enumerate(parameters)]
        self.callees: dict[str, str] = {}
        self._lines = ["start:"]
        self._block = "start"
        self._count = 0
        self._written: dict[str, Value] = {}
        self._result = "void"

    def write(self, line: str) -> None:
        self._lines.append(line)

    def fresh(self, kind: str, lanes: int = 1) -> Value:
        self._count += 1
        return Value(self, f"%v{self._count}", kind, lanes)

    def literal(self, number: float, kind: str = "double", lanes: int = 1) -> Value:
        text = "0x" + struct.pack(">d", number).hex() if kind == "double" else str(int(number))
        return Value(self, text if lanes == 1 else f"splat ({kind} {text})", kind, lanes)

    def integer(self, number: int) -> Value:
        return self.literal(number, "i64")

    def pure(self, instruction: str, kind: str, lanes: int = 1) -> Value:
        result = self._written.get(instruction)
        if result is None:
            result = self._written[instruction] = self.fresh(kind, lanes)
            self._lines.append(f"{result.name} = {instruction}")
        return result

    def call(self, name: str, args: Sequence[Value], like: Value) -> Value:
        """Call a function without side effects, whose result has the type of `like`."""
        if name not in self.callees:
            self.callees[name] = f"declare {like.type} @{name}({', '.join(x.type for x in args)}) nounwind"
        return self.pure(f"call {like.type} @{name}({', '.join(map(str, args))})", like.kind, like.lanes)

    def run(self, name: str, *args: Value | int) -> None:
        """Call a procedure."""
        values = [x if isinstance(x, Value) else self.integer(x) for x in args]
        self.callees[name] = f"declare void @{name}({', '.join(x.type for x in values)}) nounwind"
        self.write(f"call void @{name}({', '.join(map(str, values))})")

    def copy(self, target: Value, source: Value, count: Value) -> None:
        self.run("llvm.memcpy.p0.p0.i64", target, source, count * 8, self.literal(0, "i1"))

    def clear(self, target: Value, count: Value) -> None:
        self.run("llvm.memset.p0.i64", target, self.literal(0, "i8"), count * 8, self.literal(0, "i1"))

    def prefetch(self, cell: Value) -> None:
        self.run("llvm.prefetch.p0", cell, *(self.literal(option, "i32") for option in (0, 3, 1)))

    def _label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def _enter(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    @contextmanager
    def loop(self, start: Value, stop: Value, step: int = 1, carried: list[Value] | None = None) -> Iterator[Value]:
        """Run the body at least once. It replaces the entries of `carried` by their values for the next round."""
        carried = [] if carried is None else carried
        head, done, before = self._label(), self._label(), self._block
        self.write(f"br label %{head}")
        self._enter(head)
        slot = len(self._lines)
        firsts = [start, *carried]
        phis = [self.fresh(x.kind, x.lanes) for x in firsts]
        carried[:] = phis[1:]
        yield phis[0]
        following = phis[0].derive(f"add nsw {phis[0]}, {step}")
        self._lines[slot:slot] = [
            f"{phi.name} = phi {phi.type} [{first.name}, %{before}], [{last.name}, %{self._block}]"
            for phi, first, last in zip(phis, firsts, [following, *carried], strict=True)
        ]
        self.write(f"br {following < stop}, label %{head}, label %{done}")
        self._enter(done)

    @contextmanager
    def when(self, flag: Value) -> Iterator[None]:
        """Run the body only if `flag` is set."""
        body, done, outside = self._label(), self._label(), dict(self._written)
        self.write(f"br {flag}, label %{body}, label %{done}")
        self._enter(body)
        yield
        if not self._lines[-1].startswith("ret "):
            self.write(f"br label %{done}")
        self._enter(done)
        self._written = outside

    @contextmanager
    def each(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        """As `loop`, for a range that may be empty."""
        with self.when(start < stop), self.loop(start, stop, step) as position:
            yield position

    def finish(self, result: Value | None = None) -> None:
        self._result = result.type if result else "void"
        self.write(f"ret {result or 'void'}")

    def text(self) -> str:
        """A module that holds this function."""
        head = f"define {self._result} @{self.name}({', '.join(map(str, self.parameters))}) nounwind {{"
        return "\n".join([*self.callees.values(), head, *self._lines, "}"])
