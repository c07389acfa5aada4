"""Machine code that all kernels share. Each piece is compiled when a kernel first needs it."""

import math
from collections.abc import Callable

from bayes_pp.jit.builder import Function, Value
from bayes_pp.jit.vector_math import VECTORISED, lane_by_lane

# Names in the C library.
_ORDINARY = "exp log log1p expm1 pow sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh atan2 fmod erf erfc"
IN_C = {name: name for name in _ORDINARY.split()} | {"gammaln": "lgamma"}
_IN_SCIPY = {name: name for name in ("i0e", "i1e", "gammainc", "gammaincc")} | {"betainc": "__pyx_fuse_0betainc"}
# Positions that a scatter works on in turn. Far apart, they seldom name the same element, even if sorted.
_STREAMS = 8
_GATHERED_AT_ONCE = 4


def math_function(symbol: str, name: str, arity: int, lanes: int) -> Function:
    """An elementwise function of doubles, or of vectors of them."""
    code = Function(symbol, ["double"] * arity, lanes)
    if name in VECTORISED:
        code.finish(VECTORISED[name](*code.parameters))
    elif name in IN_C:
        code.finish(lane_by_lane(IN_C[name], *code.parameters))
    else:
        # Cython's functions take one more argument, which they ignore.
        callee = f"scipy.special.cython_special.{_IN_SCIPY[name]}"
        code.finish(lane_by_lane(callee, *code.parameters, extra=[code.literal(0, "i32")]))
    return code


def _gather(code: Function, target: Value, source: Value, index: Value, count: Value) -> None:
    # Buffers are padded, and any index in the padding is in range.
    with code.loop(code.integer(0), count, _GATHERED_AT_ONCE) as start:
        for step in range(_GATHERED_AT_ONCE):
            target.offset(start).offset(step).store(source.offset(index.offset(start).offset(step).load("i64")).load())


def _scatter_set(code: Function, target: Value, source: Value, index: Value, count: Value) -> None:
    with code.loop(code.integer(0), count) as at:
        target.offset(index.offset(at).load("i64")).store(source.offset(at).load())


def _scatter_add(code: Function, target: Value, source: Value, index: Value, count: Value) -> None:
    def add(at: Value) -> None:
        cell = target.offset(index.offset(at).load("i64"))
        cell.store(cell.load() + source.offset(at).load())

    length = count / _STREAMS
    with code.each(code.integer(0), length) as position:
        for stream in range(_STREAMS):
            add(length * stream + position)
    with code.each(length * _STREAMS, count) as position:
        add(position)


def _cumsum(code: Function, target: Value, source: Value, rows: Value, length: Value, backwards: Value) -> None:
    with code.loop(code.integer(0), rows) as row:
        running = [code.literal(0)]
        with code.loop(code.integer(0), length, carried=running) as step:
            at = row * length + backwards.equals(0).select(step, length - 1 - step)
            running[0] = running[0] + source.offset(at).load()
            target.offset(at).store(running[0])


def _by_reference(code: Function, *values: Value | str | float) -> list[Value]:
    """Arguments as Fortran takes them."""
    cells = []
    for value in values:
        if isinstance(value, Value):
            value = value.cast("trunc", "i32")
        else:
            value = code.literal(ord(value), "i8") if isinstance(value, str) else code.literal(value)
        cells.append(code.fresh("ptr"))
        code.write(f"{cells[-1].name} = alloca double")
        cells[-1].store(value)
    return cells


# Fortran sees a matrix in C order as its transpose.
def _matmul(code: Function, target: Value, a: Value, b: Value, rows: Value, inner: Value, columns: Value) -> None:
    plain, m, n, k, one, zero = _by_reference(code, "N", columns, rows, inner, 1.0, 0.0)
    code.run("scipy.linalg.cython_blas.dgemm", plain, plain, m, n, k, one, b, m, a, k, zero, target, m)


def _cholesky(code: Function, target: Value, source: Value, count: Value, order: Value) -> None:
    upper, n, status = _by_reference(code, "U", order, 0.0)
    code.copy(target, source, count * order * order)
    with code.loop(code.integer(0), count) as item:
        matrix = target.offset(item * order * order)
        code.run("scipy.linalg.cython_lapack.dpotrf", upper, n, matrix, n, status)
        with code.loop(code.integer(0), order) as row:
            code.clear(matrix.offset(row * order + row + 1), order - row - 1)
        with code.when(status.load("i32").differs(0)), code.loop(code.integer(0), order * order) as at:
            matrix.offset(at).store(code.literal(math.nan))


def _solve(
    code: Function,
    target: Value,
    lower: Value,
    source: Value,
    count: Value,
    order: Value,
    rows: Value,
    transposed: Value,
) -> None:
    left, upper, plain, flipped, m, n, one = _by_reference(code, "L", "U", "N", "T", order, rows, 1.0)
    how = transposed.equals(0).select(flipped, plain)
    code.copy(target, source, count * order * rows)
    with code.loop(code.integer(0), count) as item:
        a, b = lower.offset(item * order * order), target.offset(item * order * rows)
        code.run("scipy.linalg.cython_blas.dtrsm", left, upper, how, plain, m, n, one, a, m, b, m)


# A frame is what `Workspace` gives the two functions below: six words, in this order.
FRAME = ("body", "data", "work", "results", "dim", "count")


def _field(frame: Value, name: str) -> Value:
    return frame.offset(FRAME.index(name)).load("i64" if name in ("dim", "count") else "ptr")


def _run_body(code: Function, frame: Value, x: Value) -> None:
    code.copy(_field(frame, "work"), x, _field(frame, "dim"))
    code.write(f"call void {_field(frame, 'body').name}({_field(frame, 'data')}, {_field(frame, 'work')})")


def _map(code: Function, frame: Value, xs: Value, results: Value, rows: Value) -> None:
    dim, count = _field(frame, "dim"), _field(frame, "count")
    with code.each(code.integer(0), rows) as row:
        _run_body(code, frame, xs.offset(row * dim))
        code.copy(results.offset(row * count), _field(frame, "results"), count)


def _entry(code: Function, dim: Value, x: Value, gradient: Value, value: Value, frame: Value) -> Value:
    with code.when(dim.differs(_field(frame, "dim"))):
        code.finish(code.integer(-1))
    _run_body(code, frame, x)
    results = _field(frame, "results")
    value.store(results.load())
    code.copy(gradient, results.offset(1), dim)
    # The workspace is zero past the last result.
    finite = [code.literal(1, "i1", 4)]
    with code.loop(code.integer(0), dim, 4, finite) as at:
        finite[0] = finite[0] & (abs(results.offset(at + 1).load(lanes=4)) < math.inf)
    status = (abs(results.load()) < math.inf).select(code.integer(0), 4)
    return finite[0].fold(lambda a, b: a & b).select(status, 3)


_PROCEDURES: dict[str, tuple[Callable[..., Value | None], str]] = {
    "gather": (_gather, "ptr ptr ptr i64"),
    "scatter_set": (_scatter_set, "ptr ptr ptr i64"),
    "scatter_add": (_scatter_add, "ptr ptr ptr i64"),
    "cumsum": (_cumsum, "ptr ptr i64 i64 i64"),
    "matmul": (_matmul, "ptr ptr ptr i64 i64 i64"),
    "cholesky": (_cholesky, "ptr ptr i64 i64"),
    "solve": (_solve, "ptr ptr ptr i64 i64 i64 i64"),
    "map": (_map, "ptr ptr ptr i64"),
    "entry": (_entry, "i64 ptr ptr ptr ptr"),
}


def shared_function(symbol: str) -> Function:
    """The code for "shared.<procedure>" or "shared.<function>.<arity>.<lanes>"."""
    _, name, *sizes = symbol.split(".")
    if sizes:
        return math_function(symbol, name, *map(int, sizes))
    write, parameters = _PROCEDURES[name]
    code = Function(symbol, parameters.split())
    code.finish(write(code, *code.parameters))
    return code
