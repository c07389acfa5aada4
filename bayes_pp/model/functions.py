"""The functions of the notation, one record each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_pp import graph as g
from bayes_pp import limits
from bayes_pp.errors import DataError, ModelError, Span
from bayes_pp.families import Spelling
from bayes_pp.families.discrete import normal_cdf
from bayes_pp.graph import Node
from bayes_pp.model.blame import require_finite
from bayes_pp.model.program import Call, Expression
from bayes_pp.model.values import Dim, Value, combine, fault, unify, within_limit

_SPLINE_DEGREES = range(6)


@dataclass(frozen=True)
class Site:
    """Where a function is called."""

    span: Span
    keep: Callable[[Callable[[], Any]], Any]
    """Computes something at the fit, and gives that same thing in every prediction."""


@dataclass(frozen=True)
class Function:
    name: str
    signature: str
    """As a family's spelling; an argument with "?" may be left out."""
    about: str
    call: Callable[..., Value]
    summary: bool = False
    """Whether it reads whole columns, and so keeps its fitted value in a prediction."""

    @property
    def usage(self) -> str:
        needed = [word for word in self.signature.split(", ") if "?" not in word]
        optional = "".join(f"[, {word.replace('?', '')}]" for word in self.signature.split(", ") if "?" in word)
        return f"{self.name}({', '.join(needed)}{optional})"

    def arguments(self, call: Call) -> dict[str, Expression]:
        spelling = Spelling(self.signature.replace("?", ""), ())
        optional = {word.strip("?=") for word in self.signature.split(", ") if "?" in word} | set(spelling.defaults)
        unnamed = iter(spelling.positional)
        names = [keyword.name if keyword else next(unnamed, "") for keyword in call.keywords]
        if len(set(names)) < len(names) or not set(spelling.names) - optional <= set(names) <= set(spelling.names):
            raise ModelError(f"these are not the arguments of {self.name}", call.span, f"Write {self.usage}.")
        return dict(zip(names, call.operands, strict=True))


def _each(name: str, build: Callable[[Node], Node] | None = None, about: str = "") -> Function:
    return Function(name, "x", about, lambda site, x: Value(build(x.node) if build else g.apply(name, x.node), x.dims))


def _array(site: Site, x: Value) -> Value:
    if not x.dims:
        raise ModelError("this needs a column or a vector, not a single number", site.span)
    return x


def _sum(x: Node, axis: int) -> Node:
    if x.is_constant and np.isnan(x.array).any():
        x = g.where(g.data(np.isnan(x.array)), 0, x)
    return g.along("sum", x, axis)


def _count(x: Node, axis: int) -> Node:
    return g.data((~np.isnan(x.array)).sum(axis)) if x.is_constant and x.from_data else g.number(x.shape[axis])


def _mean(x: Node, axis: int) -> Node:
    return _sum(x, axis) / _count(x, axis)


def _variance(x: Node, axis: int) -> Node:
    return _sum((x - g.expand(_mean(x, axis), axis)) ** 2, axis) / (_count(x, axis) - 1)


def _max(x: Node, axis: int) -> Node:
    return g.along("max", g.where(g.data(np.isnan(x.array)), -np.inf, x) if x.is_constant and x.from_data else x, axis)


def _reduction(name: str, reduce: Callable[[Node, int], Node], about: str, pairwise: str = "") -> Function:
    def call(site: Site, x: Value, other: Value | None = None, axis: Value | None = None) -> Value:
        if other is not None:
            return combine(pairwise, [x, other], site.span)
        if axis is None:
            return Value(reduce(g.reshape(x.node, (x.node.size,)), 0))
        if not 0 <= (at := axis.whole("axis=", site.span)) < len(x.dims):
            raise ModelError(f"axis={at} is not an axis of a value with {len(x.dims)}", site.span)
        return Value(reduce(x.node, at), x.dims[:at] + x.dims[at + 1 :])

    return Function(name, "x, other?, axis=?" if pairwise else "x, axis=?", about, call, summary=True)


def _median(site: Site, x: Value) -> Value:
    if not _array(site, x).node.is_constant:
        raise ModelError("median takes data, not unknowns", site.span)
    known = x.node.array[~np.isnan(x.node.array)]
    return Value(g.data(np.median(known) if known.size else np.nan))


def _length(site: Site, x: Value) -> Value:
    dim = _array(site, x).dims[0]
    return Value(g.data(dim.size) if dim.sources else g.number(dim.size))


def _center(site: Site, x: Value) -> Value:
    means = site.keep(lambda: _mean(_array(site, x).node, 0))
    if means.shape != x.node.shape[1:]:
        raise DataError("center has no fitted mean for an unseen label", site.span)
    return Value(x.node - means, x.dims)


def _side(site: Site, dim: Dim) -> Dim:
    if dim.size > limits.MATRIX_SIDE:
        error = DataError if dim.sources else ModelError
        raise error(f"this needs a square matrix of {dim.size:,} rows; the limit is {limits.MATRIX_SIDE:,}", site.span)
    return dim


def _kernel(name: str, about: str, shape: Callable[..., Node], extra: str = "") -> Function:
    def call(site: Site, x: Value, sd: Value, **settings: Value) -> Value:
        if not x.node.is_constant or len(_array(site, x).dims) > (1 if "period" in settings else 2):
            raise ModelError(
                f"the points of {name} are a column{' or a matrix' * ('period' not in settings)} of data", site.span
            )
        require_finite([x.node], name, site.span)
        dims = within_limit((_side(site, x.dims[0]), *x.dims), site.span)[:2]
        gaps = g.expand(x.node, 0) - g.expand(x.node, 1)
        if len(x.dims) == 2 and (length := settings.get("length")) and len(length.dims) == 1:
            unify(x.dims[1], length.dims[0], site.span)
            distance, settings = _stretched(gaps * gaps, length.node), {"length": Value(g.number(1))}
        else:
            distance = g.apply("abs", gaps) if gaps.ndim == 2 else g.sqrt(g.along("sum", gaps * gaps))
        if len(sd.dims) > 1 or any(value.dims for value in settings.values()):
            fix = "Only sd= may have a value for each point, and length= one for each column of a matrix."
            raise ModelError("a kernel's settings are single numbers", site.span, fix)
        if sd.dims:
            dims = (unify(dims[0], sd.dims[0], site.span),) * 2
        variance = g.expand(sd.node, -1) * sd.node if sd.dims else sd.node * sd.node
        return Value(variance * shape(distance, **{key: value.node for key, value in settings.items()}), dims)

    return Function(name, f"x, sd={extra}", about, call)


def _stretched(squares: Node, lengths: Node) -> Node:
    """Distances with a unit for each column. A square root has no slope at zero, so equal points are set apart."""
    same = g.apply("equal", g.along("sum", squares), 0)
    return g.where(same, 0, g.sqrt(g.apply("matvec", squares, 1 / (lengths * lengths)) + same))


def _diag(site: Site, x: Value) -> Value:
    if len(_array(site, x).dims) == 1:
        side = _side(site, x.dims[0])
        across = replace(side, kind="position") if side.kind == "rows" else side
        return Value(g.number(np.eye(side.size)) * x.node, (side, across))
    if len(x.dims) > 2 or x.dims[0].size != x.dims[1].size:
        raise ModelError("diag takes a vector or a square matrix", site.span)
    return Value(g.diagonal(x.node), x.dims[:1])


def _identity(site: Site, n: Value) -> Value:
    if (size := n.whole("the size of identity", site.span)) < 1:
        raise fault(n.node)("the size of identity must be at least 1", site.span)
    dims = (_side(site, Dim("position", size)),) * 2
    return Value(g.number(np.eye(size)), dims)


def _transpose(site: Site, x: Value) -> Value:
    if len(x.dims) != 2:
        raise ModelError("transpose takes a matrix", site.span)
    return Value(g.transpose(x.node), x.dims[::-1])


def _inverse(site: Site, x: Value) -> Value:
    if not x.node.is_constant:
        raise ModelError("inverse takes data, not unknowns", site.span, "Give precision= in place of cov=.")
    if len(x.dims) != 2 or _side(site, x.dims[0]).size != x.dims[1].size:
        raise ModelError("inverse takes a square matrix", site.span)
    result, matrix = g.apply("inverse", x.node), x.node.array
    # A column that others add up to may get past the factorisation by rounding.
    if not (np.allclose(matrix, matrix.T) and (np.diag(result.array) * np.diag(matrix) < 1e13).all()):
        fix = "For transpose(X) @ X, drop a column that others add up to."
        raise fault(x.node)("inverse takes a symmetric, positive definite matrix", site.span, fix)
    return Value(result, x.dims[::-1])


def _matern(order: int) -> Callable[[Node, Node], Node]:
    def shape(distance: Node, length: Node) -> Node:
        r = distance * (np.sqrt(order) / length)
        return g.exp(-r) * {1: g.number(1), 3: 1 + r, 5: 1 + r + r * r / 3}[order]

    return shape


def _bspline(site: Site, x: Value, size: Value, degree: Value | None = None) -> Value:
    from scipy.interpolate import BSpline

    count, order = size.whole("size=", site.span), degree.whole("degree=", site.span) if degree else 3
    if not x.node.is_constant or len(x.dims) > 1:
        raise ModelError("a spline's points are one column of data", site.span)
    if order not in _SPLINE_DEGREES or count <= order:
        raise ModelError(f"degree= is from 0 to {_SPLINE_DEGREES[-1]}, and size= must be larger than it", site.span)
    dims = within_limit((*x.dims, _side(site, Dim("position", count))), site.span)
    points = x.node.array

    def place_knots() -> g.Array:
        distinct = np.unique(points[np.isfinite(points)])
        if len(distinct) < max(count, 2):
            raise DataError(
                f"a spline of size {count} needs as many distinct points; there are {len(distinct)}", site.span
            )
        return np.pad(np.quantile(distinct, np.linspace(0, 1, count - order + 1)), order, mode="edge")

    knots = site.keep(place_knots)
    basis = BSpline(knots, np.eye(count), order)
    inside = np.clip(np.nan_to_num(points), knots[0], knots[-1])
    # Beyond the knots it goes on in a straight line: a cubic would swing wildly.
    slope = basis(inside, nu=1) if order else np.zeros(count)
    return Value(g.data(basis(inside)) + g.data(slope) * g.expand(x.node - g.data(inside), -1), dims)


def _scan(site: Site, op: str, x: Value, axis: int) -> Value:
    return replace(x, node=g.along(op, _array(site, x).node, axis))


_LENGTH = ", length="
_ALL = (
    *(_each(name) for name in ("exp", "expm1", "log1p", "sqrt", "abs", "floor", "sin", "cos", "tanh", "inv_logit")),
    _each("tan", lambda x: g.apply("sin", x) / g.apply("cos", x)),
    _each("softplus", about="log(1 + exp(x))."),
    _each("lgamma", about="The logarithm of the gamma function."),
    _each("log", g.log, "Natural logarithm."),
    _each("log10", lambda x: g.log(x) / np.log(10)),
    _each("logit", lambda p: g.log(p) - g.log(1 - p)),
    _each("inv_probit", normal_cdf, "The standard Normal's cdf."),
    Function(
        "softmax",
        "x",
        "Along the last axis.",
        lambda site, x: Value(g.exp(_scan(site, "log_softmax", x, -1).node), x.dims),
    ),
    Function("cumsum", "x", "Down the first axis.", lambda site, x: _scan(site, "cumsum", x, 0)),
    Function(
        "where",
        "condition, then, otherwise",
        "`then` where the condition holds.",
        lambda site, condition, then, otherwise: combine("where", [condition, then, otherwise], site.span),
    ),
    _reduction("sum", _sum, "Of all elements, or along one axis. Summaries skip missing values."),
    _reduction("mean", _mean, "As `sum`."),
    _reduction("var", _variance, "Divides by n − 1."),
    _reduction("sd", lambda x, axis: g.sqrt(_variance(x, axis)), "The square root of `var`."),
    Function("median", "x", "Of data.", _median, summary=True),
    _reduction("min", lambda x, axis: -_max(-x, axis), "With two values, the smaller of each pair.", "minimum"),
    _reduction("max", _max, "With two values, the larger of each pair.", "maximum"),
    Function("len", "x", "The length of the first axis.", _length, summary=True),
    Function("center", "x", "Subtracts each column's mean.", _center),
    Function("diag", "x", "A diagonal matrix from a vector, or a matrix's diagonal.", _diag),
    Function("identity", "n", "The identity matrix.", _identity),
    Function("transpose", "x", "Of a matrix.", _transpose),
    Function("inverse", "x", "Of a symmetric, positive definite matrix of data, as in a g-prior.", _inverse),
    Function(
        "bspline", "x, size=, degree=3", "A matrix of `size` basis functions, with knots at quantiles of x.", _bspline
    ),
    _kernel(
        "exp_quad", "Kernel: sd² exp(−d² / (2 length²)).", lambda d, length: g.exp(d * d * (-0.5 / length**2)), _LENGTH
    ),
    _kernel("matern12", "Kernel: sd² exp(−d / length).", _matern(1), _LENGTH),
    _kernel("matern32", "Kernel: Matérn of order 3/2.", _matern(3), _LENGTH),
    _kernel("matern52", "Kernel: Matérn of order 5/2.", _matern(5), _LENGTH),
    _kernel(
        "periodic",
        "Kernel: sd² exp(−2 sin²(π d / period) / length²).",
        lambda d, length, period: g.exp(g.apply("sin", d * np.pi / period) ** 2 * (-2 / length**2)),
        f"{_LENGTH}, period=",
    ),
    _kernel("white_noise", "Kernel: sd² for a row with itself, else 0.", lambda d: g.data(np.eye(d.shape[0]))),
)
FUNCTIONS = {function.name: function for function in _ALL}
