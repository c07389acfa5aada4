"""Marginals that are closed forms, mixed over the outer unknowns if their parameters have any."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import product

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import NoExactAnswerError
from bayes_pp.exact.conditional import ZERO, Conditional, Fixed, call
from bayes_pp.exact.marginals import Marginal
from bayes_pp.exact.points import Points
from bayes_pp.exact.problem import Problem, Term, Unknown
from bayes_pp.exact.quadrature import Quadrature
from bayes_pp.exact.solution import Outer
from bayes_pp.exact.target import Unsure
from bayes_pp.graph import Array
from bayes_pp.graph.ranges import Known, Range, extent

type Moments = Callable[[Points], list[tuple[Array, ...]]]
"""At some points, the weight, mean and variance of each component."""

_ROUGH = np.array([np.inf])
_CELLS = 2_000_000
_FAR = 1e300
_LANDMARKS = np.array([0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])
_NOWHERE = Points({}, 1)


def _average(quadrature: Quadrature | None, function: Callable[[Points], Array], floor: Array) -> Array:
    if quadrature is None:
        return function(_NOWHERE)[0]
    return quadrature.expect(lambda at: np.broadcast_to(function(at), (at.count, len(floor))), floor)


def _of_moments(quadrature: Quadrature | None, moments: Moments, each: Callable[..., Array], floor: Array) -> float:
    def function(at: Points) -> Array:
        return np.reshape(sum(np.where(w > 0, w * each(m, v), 0) for w, m, v in moments(at)), (-1, 1))

    return float(_average(quadrature, function, floor)[0])


def mixed_mean(quadrature: Quadrature | None, moments: Moments, support: Range) -> float:
    """Accurate on the scale of the spread, however far that lies from zero."""

    def spread(centre: float) -> Callable[[Array, Array], Array]:
        return lambda mean, variance: np.abs(mean - centre) + np.sqrt(np.where(variance < np.inf, variance, 0))

    size = _of_moments(quadrature, moments, spread(0), _ROUGH) if quadrature else np.inf
    if not np.isfinite(size):
        # Each component may have a mean while their sds have none, as in a Cauchy.
        centre = _of_moments(quadrature, moments, lambda mean, _: mean, _ROUGH)
        if quadrature is None or not np.isfinite(centre):
            return centre
        if np.isinf(support).all():
            return np.nan
        return _of_moments(quadrature, moments, lambda mean, _: mean, np.zeros(1))
    loose = np.array([1e6 * size + 1e-300])
    centre = _of_moments(quadrature, moments, lambda mean, _: mean, loose)
    floor = np.array([_of_moments(quadrature, moments, spread(centre), loose) + 1e-8 * abs(centre) + 1e-300])
    return centre + _of_moments(quadrature, moments, lambda mean, _: mean - centre, floor)


def mixed_variance(quadrature: Quadrature | None, moments: Moments, centre: float) -> float:
    return _of_moments(quadrature, moments, lambda mean, variance: variance + (mean - centre) ** 2, np.zeros(1))


def moments_of(node: g.Node) -> Moments:
    return lambda at: [(np.ones(1), at.evaluate([node])[0], np.zeros(1))]


def integral_of(marginal: Mixture) -> tuple[Quadrature, g.Node]:
    """A marginal as an unknown of its own, for means that have no formula."""
    x, (low, high) = g.unknown("the value", ()), marginal.support()
    cost = 100 * len(marginal.parts) * (marginal.outer.quadrature.size if marginal.outer else 1)
    term = call(lambda x, *_: marginal.rough_log_density(x), x, *marginal.ppf(_LANDMARKS), cost=cost)
    return Quadrature(Problem({x.detail: Unknown(x, np.array([low]), np.array([high]))}, (Term(term),))), x


def support_of(parts: Conditional, known: Known) -> Range:
    """From the corners of the parameters' ranges, so it may be wider than need be."""
    ends = []
    for part in parts:
        corners = np.array(list(product(*({*extent(node, known)} for node in part.nodes[1:]))))
        with np.errstate(all="ignore"):
            # Finite corners spare infinity times zero.
            ends.append(part.at([np.ones(1), *np.clip(corners.T, -_FAR, _FAR)]).support())
    low, high = min(np.nanmin(low) for low, _ in ends), max(np.nanmax(high) for _, high in ends)
    return -np.inf if low < -(_FAR**0.5) else float(low), np.inf if high > _FAR**0.5 else float(high)


class Mixture(Marginal):
    def __init__(self, parts: Conditional, outer: Outer | None = None) -> None:
        self.parts, self.outer = parts, outer
        self.discrete = parts[0].form.discrete
        self._nodes = [node for part in parts for node in part.nodes]

    @cached_property
    def _quadrature(self) -> Quadrature | None:
        quadrature, known = (self.outer.quadrature, self.outer.problem.known) if self.outer else (None, {})
        margins = [(part, node) for part in self.parts for node in part.margins() if extent(node, known)[0] < 0]
        breach = sum((part.weight**2 * g.less(node, 0) for part, node in margins), ZERO)
        if margins and _average(quadrature, lambda at: at.evaluate([breach])[0], np.array([_FAR]))[0] > 1e-9:
            raise NoExactAnswerError(
                "for some values of the unknowns, an argument of this distribution is out of range"
            )
        return quadrature

    def _at(self, points: Points) -> list[Fixed]:
        arrays = iter(points.evaluate(self._nodes))
        return [part.at([next(arrays) for _ in part.nodes]) for part in self.parts]

    def _mixed(self, x: Array, cdf: float | None, density: float | None) -> list[Array]:
        """Each that is asked for, with this floor to its accuracy."""
        asked = [(Fixed.cdf, cdf), (lambda part, x: np.exp(part.log_density(x)), density)]
        functions, floors = zip(*(pair for pair in asked if pair[1] is not None), strict=True)
        step = max(1, _CELLS // (self._quadrature.size if self._quadrature else 1) // len(functions))
        found = []
        for start in range(0, len(x), step):

            def function(at: Points, x: Array = x[None, start : start + step]) -> Array:
                parts = self._at(at)
                return np.hstack([sum(np.where(p.weight > 0, p.weight * f(p, x), 0) for p in parts) for f in functions])

            floor = np.repeat(floors, len(x[start : start + step]))
            found.append(_average(self._quadrature, function, floor).reshape(len(functions), -1))
        return list(np.hstack(found))

    def _cdf(self, x: Array) -> Array:
        return self._mixed(x, 0.3, None)[0]

    def _density(self, x: Array) -> Array:
        if self.outer is None or not self.outer.quadrature.target.axes:
            return self._mixed(x, None, 0.0)[0]
        # A narrow component can hide between the nodes, but the step that it makes in the cdf cannot.
        return self._mixed(x, 0.3, self._faint)[1]

    @cached_property
    def _faint(self) -> float:
        """A density below this is not asked to be relatively accurate."""
        return 1e-5 / (1 if self.discrete else float(np.diff(self.ppf([0.25, 0.75]))[0]) + 1e-300)

    def _cdf_and_slope(self, x: Array) -> tuple[Array, Array]:
        cdf, slope = self._mixed(x, 0.3, np.inf)
        return cdf, slope

    @cached_property
    def _support(self) -> Range:
        return support_of(self.parts, self.outer.problem.known if self.outer else {})

    def support(self) -> Range:
        return self._support

    def _guess(self, q: Array) -> Array:
        part = max(self._at(self._quadrature.centre if self._quadrature else _NOWHERE), key=lambda p: p.weight.max())
        if part.form.ppf:
            return np.ravel(part.form.ppf(q, *part.parameters))
        mean = part.form.moments(*part.parameters)[0] if part.form.moments else 0
        return np.full(len(q), np.nan_to_num(np.floor(np.ravel(mean)[0]), posinf=0))

    def _quantiles(self, q: Array) -> Array:
        part = self.parts[0]
        if self.outer is None and len(self.parts) == 1 and part.form.ppf and not part.truncated:
            return self._guess(q)
        return super()._quantiles(q)

    def rough_log_density(self, x: Array) -> Array:
        """Smooth in x, since the nodes stay as they are."""
        if self.outer is None:
            return np.logaddexp.reduce(
                [np.log(p.weight) + p.log_density(x) for p in (part.fixed() for part in self.parts)]
            )
        return np.log(self._mixed(x.ravel(), None, _FAR)[0]).reshape(x.shape)

    @cached_property
    def _moments(self) -> tuple[Quadrature | None, Moments]:
        if not any(part.truncated for part in self.parts):
            return self._quadrature, lambda at: [
                (p.weight, *p.form.moments(*p.parameters)) for p in self._at(at) if p.form.moments
            ]
        if not self.discrete:
            quadrature, x = integral_of(self)
            return quadrature, moments_of(x)
        low, high = self.ppf([1e-12, 1 - 1e-11])
        if not high - low < 1e5:
            raise Unsure("the moments of this truncated count would take too many terms")
        values = np.arange(low, min(2 * high + 10, self.support()[1]) + 1)
        masses = self._density(values)
        mean = masses @ values
        return None, lambda _: [(np.ones(1), mean, masses @ (values - mean) ** 2)]

    def _find_mean(self) -> float:
        return mixed_mean(*self._moments, self.support())

    def _find_variance(self) -> float:
        return mixed_variance(*self._moments, self._mean)

    @property
    def closed_form(self) -> list[tuple[float, str, dict[str, float]]] | None:
        """Each component's weight, family and named parameters; None if it is mixed over other unknowns."""
        if self.outer:
            return None
        found = []
        for part in self.parts:
            named = [
                *zip(part.form.parameters, part.parameters, strict=True),
                ("lower", part.lower),
                ("upper", part.upper),
            ]
            numbers = {name: node.array.item() for name, node in named if node is not None}
            found.append((part.weight.array.item(), part.form.name, numbers))
        return found

    def __repr__(self) -> str:
        if (components := self.closed_form) is None:
            return super().__repr__()
        shown = [
            f"{name}({', '.join(f'{key}={_text(value)}' for key, value in named.items())})"
            for _, name, named in components
        ]
        weights = ", ".join(f"{weight:.6g}" for weight, _, _ in components)
        return shown[0] if len(shown) == 1 else f"Mixture([{weights}], [{', '.join(shown)}])"


def _text(value: float) -> str:
    return f"{value:.12g}" if abs(value) >= 1e5 else f"{value:.6g}"
