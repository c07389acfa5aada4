"""Hierarchical layers, each element centred as far as its data call for.

Suppose the rest of the model treats an element u like a Normal observation: it adds `pull` u - `information` u² / 2
to the log density. Then u has a Normal law given its parents, and we sample its standardised value z. With no
information that is the non-centred form, with much it is the centred one, and in between it follows the scale as
it changes, so there is no funnel at either end. Whatever the two settings are, it is a change of variables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families import Law
from bayes_pp.families.continuous import NORMAL
from bayes_pp.graph import Array, Node
from bayes_pp.mcmc.transforms import Transform
from bayes_pp.model.bound import Variable

_MOST_COMPONENTS = 8
"""Of a vector that is standardised one component at a time."""
_LARGEST_BASIS = 1500
"""Past this, the dense basis costs more than it saves."""
_STANDARD = Law(NORMAL, (g.number(0), g.number(1)))


@dataclass(frozen=True)
class Layer:
    natural: Node
    """What the settings speak of, in terms of z."""
    z: Node
    """In terms of the unknown's value."""
    unconstrained: Callable[[Node], Node]
    """From the natural value."""
    log_density: Node
    """Of z, if `with_prior`; else just the log Jacobian."""
    with_prior: bool
    spread: Node
    """About the prior's sd of each natural element."""
    turned: bool = False
    """Whether the natural elements are along other axes than the unknown's own."""


@dataclass(frozen=True)
class Settings:
    information: Node
    pull: Node

    def conditional(self, centre: Node, scale: Node) -> tuple[Node, Node]:
        """The element's mean and sd given its parents, in units of the prior's scale, from the prior's centre."""
        ratio = 1 / g.sqrt(1 + self.information * scale * scale)
        return ratio * ratio * scale * (self.pull - self.information * centre), ratio

    def component(self, k: int) -> "Settings":
        return Settings(g.take(self.information, k, -1), g.take(self.pull, k, -1))


def layer_of(
    variable: Variable,
    transform: Transform,
    z: Node,
    settings: Settings,
    gain: Node | None,
    funnel: bool,
    design: Array | None,
) -> Layer | None:
    """None unless its width depends on other unknowns: in its prior, by a `gain`, or in the data's `funnel`.

    Coefficients are turned to the axes of their `design`, along which the data speak of each one separately.
    """
    law, name = variable.law, variable.law.family.name
    if law.truncated or variable.ordered:
        return None
    value = transform.inverse(variable.node)
    if variable.is_series:
        return _series(law, value, z, settings) if law["sd"].unknowns and z.shape[-1] <= _LARGEST_BASIS else None
    if name == "MvNormal" and law["cov"].unknowns:
        build = _components if z.shape[-1] <= _MOST_COMPONENTS and z.ndim > 1 else _process
        return (
            build(law["mean"], g.apply("cholesky", law["cov"]), value, z, settings)
            if z.ndim <= 2 or build is _components
            else None
        )
    if (form := _form(law)) is None or not (form[3].unknowns or gain or (funnel and transform.kind == "real")):
        return None
    centre, scale, standard, _ = form
    back: Callable[[Node], Node] = _same
    if turned := design is not None and z.size <= _LARGEST_BASIS:
        basis = g.data(np.linalg.eigh(design.T @ design)[1])
        centre, value = (g.apply("matvec", g.transpose(basis), g.broadcast(x, z.shape)) for x in (centre, value))
        back = partial(g.apply, "matvec", basis)
    elif gain:
        centre, scale, value, back = centre * gain, scale * gain, value * gain, lambda x: x / gain
    mean, ratio = settings.conditional(centre, scale)
    error = mean + ratio * z
    log_density = g.log(ratio) + (standard.log_density(error) if standard else g.log(scale))
    inverse = ((value - centre) / scale - mean) / ratio
    total = g.total(g.broadcast(log_density, z.shape))
    return Layer(centre + scale * error, inverse, back, total, bool(standard), scale, turned)


def _same(x: Node) -> Node:
    return x


def _form(law: Law) -> tuple[Node, Node, Law | None, Node] | None:
    """On the unconstrained scale: centre, scale, the standardised law if those are exact, and what sets the width."""
    family = law.family
    if family.location_scale and family.location_scale[0]:
        fixed = dict(zip(family.location_scale, (g.number(0), g.number(1)), strict=True))
        standard = Law(family, tuple(fixed.get(name, law[name]) for name in family.parameters))
        scale = law[family.location_scale[1]]
        return law.centre, scale, standard, scale
    match family.name:
        case "LogNormal":
            return law["meanlog"], law["sdlog"], _STANDARD, law["sdlog"]
        case "ZeroSumNormal":
            return g.number(0), g.expand(law["sd"], -1), _STANDARD, law["sd"]
        case "Gamma":
            return g.log(law["shape"]) - g.log(law["rate"]), 1 / g.sqrt(law["shape"]), None, law["shape"]
        case "Beta":
            scale = g.sqrt(1 / law["a"] + 1 / law["b"])
            return g.log(law["a"]) - g.log(law["b"]), scale, None, scale
    return None


def _components(mean: Node, factor: Node, value: Node, z: Node, settings: Settings) -> Layer:
    """Short vectors, one component at a time, each given those before it."""

    def entry(i: int, j: int) -> Node:
        return g.take(g.take(factor, j, -1), i, -1)

    naturals, inverses, errors, found_errors = [], [], [], []  # type: tuple[list[Node], list[Node], list[Node], list[Node]]
    log_density = g.number(0)
    for k in range(z.shape[-1]):
        own, scale = settings.component(k), entry(k, k)
        centre, found_centre = (
            sum((entry(k, j) * earlier[j] for j in range(k)), g.take(mean, k, -1)) for earlier in (errors, found_errors)
        )
        shift, ratio = own.conditional(centre, scale)
        errors.append(shift + ratio * g.take(z, k, -1))
        naturals.append(centre + scale * errors[k])
        log_density += g.total(g.log(ratio) + _STANDARD.log_density(errors[k]))
        found_errors.append((g.take(value, k, -1) - found_centre) / scale)
        inverses.append((found_errors[k] - own.conditional(found_centre, scale)[0]) / ratio)
    return Layer(g.stack(naturals, -1), g.stack(inverses, -1), _same, log_density, True, g.diagonal(factor))


def _process(mean: Node, factor: Node, value: Node, z: Node, settings: Settings) -> Layer:
    """A long vector, such as a Gaussian process, all at once: the same idea with matrices."""
    size = z.shape[-1]
    backwards = np.arange(size)[::-1]

    def flipped(x: Node, *axes: int) -> Node:
        for axis in axes:
            x = g.take(x, g.data(backwards), axis)
        return x

    weighted = g.transpose(factor) * g.expand(settings.information, -2)
    root = g.apply("cholesky", g.data(np.eye(size)) + g.apply("matmul", weighted, factor))
    pulled = g.apply("matvec", g.transpose(factor), settings.pull - settings.information * mean)
    shift = g.apply("solve_lower", root, pulled)
    # An upper triangle read backwards is a lower one.
    error = flipped(g.apply("solve_lower", flipped(g.transpose(root), -1, -2), flipped(shift + z, -1)), -1)
    log_density = g.total(_STANDARD.log_density(error)) - g.total(g.log(g.diagonal(root)))
    inverse = g.apply("matvec", g.transpose(root), g.apply("solve_lower", factor, value - mean)) - shift
    spread = g.sqrt(g.along("sum", factor * factor))
    return Layer(mean + g.apply("matvec", factor, error), inverse, _same, log_density, True, spread)


@lru_cache(maxsize=2)
def _cosines(size: int) -> Array:
    """An orthonormal basis, in columns, in which a random walk's coefficients are independent."""
    basis = np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(size)))
    return basis / np.linalg.norm(basis, axis=0)


def _series(law: Law, value: Node, z: Node, settings: Settings) -> Layer:
    """By frequency: slow waves, which the data pin down, are centred, and fast ones are not."""
    size, coefficients = z.shape[-1], law["coefficients"]
    sd, start, start_sd = (g.expand(law[name], -1) for name in ("sd", "start", "start_sd"))
    angles = np.pi / size * np.outer(np.arange(size), 1 + np.arange(coefficients.shape[-1]))
    real = 1 - g.apply("matvec", g.data(np.cos(angles)), coefficients)
    imaginary = g.apply("matvec", g.data(np.sin(angles)), coefficients)
    scale = 1 / g.sqrt((real * real + imaginary * imaginary) / (sd * sd) + 1 / (size * start_sd * start_sd))
    centre = start * g.data(np.sqrt(size) * (np.arange(size) == 0))
    mean, ratio = settings.conditional(centre, scale)
    basis = g.data(_cosines(size))
    inverse = ((g.apply("matvec", g.transpose(basis), value) - centre) / scale - mean) / ratio
    jacobian = g.total(g.log(ratio * scale))
    return Layer(
        centre + scale * (mean + ratio * z),
        inverse,
        lambda waves: g.apply("matvec", basis, waves),
        jacobian,
        False,
        scale,
        turned=True,
    )
