"""The model as written, as an ordinary `pm.Model`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_pp import graph as g
from bayes_pp.families import Law
from bayes_pp.families.constraints import COUNT, WHOLE, Constraint
from bayes_pp.graph import Node
from bayes_pp.graph.ranges import MOVES, extent
from bayes_pp.mcmc import densities
from bayes_pp.mcmc.densities import Tensor
from bayes_pp.mcmc.lowering import building, constant, translate
from bayes_pp.mcmc.starts import dispersed
from bayes_pp.mcmc.target import coordinates_of
from bayes_pp.model import forward
from bayes_pp.model.axes import Axes, storable
from bayes_pp.model.bound import BoundModel, Factor, Variable

_VALUE = "~observation"
_KEEP_WHOLE = (*MOVES, "unknown", "add", "subtract", "multiply", "sum")


def _tensors(nodes: Sequence[Node], known: Mapping[str, Tensor]) -> list[Tensor]:
    return translate(
        nodes, lambda node, dtype: constant(node, dtype) if node.is_constant else known[node.detail].astype(dtype)
    )


def to_pymc(bound: BoundModel) -> Any:
    axes = Axes(bound)
    known: dict[str, Tensor] = {}
    with building, pm.Model(model=None) as model:

        def dims(name: str, of: Any) -> tuple[str, ...]:
            for dim, labels in (coords := axes.coords(name, of)).items():
                if dim not in model.coords:
                    model.add_coord(dim, labels)
            return tuple(coords)

        starts = _starts(bound)
        for name, variable in bound.unknowns.items():
            known[name] = _unknown(variable, known, dims(name, variable.dims), starts.get(name))
        for name, value in bound.derived.items():
            pm.Deterministic(storable(name), _tensors([value.node], known)[0], dims=dims(name, value.dims))
        for variable in (*bound.imputed.values(), *bound.observed.values()):
            name = storable(variable.name) + ("_observed" if variable.name in bound.unknowns else "")
            for position, factor in enumerate(variable.likelihood):
                whole = factor.value is not None and factor.value.shape == variable.shape
                own_dims = dims(variable.name, variable.dims) if whole else None
                _observation(name + (f"_{position}" if position else ""), factor, known, own_dims)
        laws = [factor.law for factor in (*bound.prior, *bound.likelihood)]
        if slips := [g.total(slip) for law in laws for slip in _slips(law, bound.unknowns)]:
            pm.Potential("allowed arguments", _tensors([g.where(sum(slips, g.number(0)), -np.inf, 0)], known)[0])
    return model


def _slips(law: Law, unknowns: Mapping[str, Variable]) -> Iterator[Node]:
    """Tests for arguments that are not allowed, where PyMC would give them a density."""
    discrete = {name for name in law.unknowns if unknowns[name].law.discrete}

    def always_holds(rule: Constraint, node: Node) -> bool:
        ranges = {}
        for name in node.unknowns:
            lower, upper = unknowns[name].law.bounds()
            ranges[name] = extent(lower or g.number(-np.inf), {})[0], extent(upper or g.number(np.inf), {})[1]
        ends = np.clip(extent(node, ranges), -1e300, 1e300)
        return bool(rule.holds(ends if node.unknowns & discrete else np.nextafter(ends, ends[::-1])).all())

    for k, component in enumerate(law.components):
        # Truncation may leave a component no mass, and then no weight.
        yield from (slip * g.less(0, g.take(law.parameters[0], k, -1)) for slip in _slips(component, unknowns))
    rules = zip(law.family.spellings[0].constraints, law.parameters, strict=True)
    varying = [(rule, node) for rule, node in rules if node.unknowns and law.family.name != "Density"]
    for rule, node in varying:
        if rule in (WHOLE, COUNT) and not (node.unknowns <= discrete and all(map(_keeps_whole, g.walk([node])))):
            yield g.less(g.apply("floor", node), node)
    if law.truncated and varying and (law.family.requires or not all(always_holds(*pair) for pair in varying)):
        # The density and its normaliser are then both minus infinity, and PyTensor cancels them.
        yield g.apply("not", g.less(-np.inf, Law(law.family, law.parameters).log_mass(law.lower, law.upper)))


def _keeps_whole(node: Node) -> bool:
    return bool(WHOLE.holds(node.array).all()) if node.is_constant else node.op in _KEEP_WHOLE


def _starts(bound: BoundModel) -> dict[str, g.Array]:
    """PyMC would start an ordered vector with its elements equal, and a truncated law on its bound."""
    needy = [variable for variable in bound.unknowns.values() if variable.ordered or not _starts_inside(variable.law)]
    if not needy:
        return {}
    with np.errstate(all="ignore"):
        values = dispersed(coordinates_of(bound, plain=True), 1, np.random.default_rng(0))[1]
    # A start is within its bounds only if the unknowns in those start where they did here.
    behind = (name for variable in needy for end in variable.law.bounds() if end for name in end.unknowns)
    names = {*(variable.name for variable in needy), *bound.program.behind(list(behind))}
    return {n: values[n][0].astype(int if v.law.discrete else float) for n, v in bound.unknowns.items() if n in names}


def _starts_inside(law: Law) -> bool:
    if law.components:
        return all(map(_starts_inside, law.components))
    if law.truncated:
        return law.family.name == "Normal" or _half(law) is not None
    return law.family.name != "Density"


def _half(law: Law) -> Any:
    """PyMC's class for a law that is cut in two at zero, if it has one."""
    if law.upper is not None or law.lower is None or not law.lower.is_number(0):
        return None
    if law.family.name == "Flat":
        return pm.HalfFlat
    return pm.HalfStudentT if law.family.name == "StudentT" and law.centre.is_number(0) else None


def _is_native(law: Law) -> bool:
    """Whether PyMC has the same law, as a class of its own."""
    if law.components:
        return all(_is_native(component) and not _may_be_empty(component) for component in law.components)
    if law.discrete and law.truncated:
        # PyMC's others, truncated, count as continuous or have no density at their bound.
        return law.family.name in ("Poisson", "NegativeBinomial")
    return law.family.pymc is not None and not (law.family.name == "Flat" and law.truncated and not _half(law))


def _may_be_empty(law: Law) -> bool:
    """Whether truncation may leave it no mass, which would make PyMC's mixture NaN."""
    lower, upper = law.bounds()
    return law.truncated and lower is not None and upper is not None and extent(upper - lower, {})[0] <= 0


def _native(law: Law, known: Mapping[str, Tensor], shape: g.Shape) -> tuple[Any, dict[str, Any]]:
    parameters = _tensors(law.parameters, known)
    if law.components:
        parts = [_native(component, known, shape) for component in law.components]
        return pm.Mixture, {
            "w": parameters[0],
            "comp_dists": [kind.dist(**keywords, shape=shape) for kind, keywords in parts],
        }
    if law.family.name == "Autoregression":
        coefficients, sd, intercept, start, start_sd = parameters
        batch = shape[:-1]
        rho = pt.concatenate(
            [pt.broadcast_to(x, (*batch, x.type.shape[-1])) for x in (intercept[..., None], coefficients)], axis=-1
        )
        lags = law["coefficients"].shape[-1]
        first = pm.Normal.dist(start[..., None], start_sd[..., None], shape=(*batch, lags))
        return pm.AR, {"rho": rho, "sigma": sd, "constant": True, "init_dist": first, "ar_order": lags}
    kind, keywords = densities.counterpart(law.family, parameters, shape[len(shape) - law.event_ndim :])
    if not law.truncated:
        return kind, keywords
    lower, upper = (None if end is None else _tensors([end], known)[0] for end in (law.lower, law.upper))
    if half := _half(law):
        return half, {key: value for key, value in keywords.items() if key != "mu"}
    return pm.Truncated, {"dist": kind.dist(**keywords), "lower": lower, "upper": upper}


def _unknown(variable: Variable, known: Mapping[str, Tensor], dims: tuple[str, ...], start: g.Array | None) -> Tensor:
    name, law, shape = storable(variable.name), variable.law, variable.shape
    if law.family.name == "LKJ":
        factor = pm.LKJCorr(f"{name}_cholesky", n=shape[-1], eta=_tensors(law.parameters, known)[0], shape=shape)
        return pm.Deterministic(name, factor @ factor.mT, dims=dims)
    if law.family.name == "InverseWishart":
        df, scale = _tensors(law.parameters, known)
        precision = pm.Wishart(f"{name}_inverse", nu=df, V=densities.inverse(scale), shape=shape)
        return pm.Deterministic(name, densities.inverse(pt.specify_shape(precision, shape)), dims=dims)
    options: dict[str, Any] = {"shape": shape, "dims": dims or None, "initval": start}
    if variable.ordered:
        options["transform"] = pm.distributions.transforms.ordered
        pm.Potential(f"{name}_orderings", pt.constant(variable.log_orderings, dtype="float64"))
    if _is_native(law):
        kind, keywords = _native(law, known, shape)
        return pt.specify_shape(kind(name, **keywords, **options), shape)
    parents = sorted(law.unknowns)

    def bounds(*inputs: Tensor) -> tuple[Tensor | None, ...]:
        given = _as_given(parents, inputs[len(inputs) - len(parents) :], known)
        return tuple(None if end is None else _tensors([end], given)[0] for end in law.bounds())

    if not law.discrete and any(law.bounds()):
        options["default_transform"] = pm.distributions.transforms.Interval(bounds_fn=bounds)
    return pt.specify_shape(
        _custom(name, Factor(name, law, variable.batch_shape, variable.node), variable, known, options), shape
    )


def _as_given(parents: Sequence[str], inputs: Sequence[Tensor], known: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Without the leading axes that PyMC adds to a custom law's parameters."""
    return {name: x[(0,) * (x.ndim - known[name].ndim)] for name, x in zip(parents, inputs, strict=True)}


def _custom(
    name: str, factor: Factor, variable: Variable, known: Mapping[str, Tensor], options: dict[str, Any]
) -> Tensor:
    """A law that PyMC has no class for, from PyMC's densities of its parts."""
    parents, law = sorted(factor.law.unknowns), factor.law
    density = replace(factor, value=g.unknown(_VALUE, variable.shape)).log_density()

    def logp(value: Tensor, *inputs: Tensor) -> Tensor:
        return _tensors(
            [density], {_VALUE: pt.specify_shape(value, variable.shape), **_as_given(parents, inputs, known)}
        )[0]

    def random(*inputs: g.Array, rng: np.random.Generator, size: Any) -> g.Array:
        given = {
            parent: np.reshape(x, (1, *known[parent].type.shape)) for parent, x in zip(parents, inputs, strict=True)
        }
        return forward.draw(variable, given, 1, rng)[0]

    def core(label: str, ndim: int) -> str:
        return f"({','.join(f'{label}_{axis}' for axis in range(ndim))})"

    signature = f"{','.join(core(f'p{i}', known[p].ndim) for i, p in enumerate(parents))}->{core('v', law.event_ndim)}"
    return pm.CustomDist(
        name,
        *(known[parent] for parent in parents),
        logp=logp,
        random=random,
        signature=signature if parents else None,
        dtype="int64" if law.discrete else "float64",
        **options,
    )


def _observation(name: str, factor: Factor, known: Mapping[str, Tensor], dims: tuple[str, ...] | None) -> None:
    if factor.value is None or factor.weight is not None or not _is_native(factor.law):
        pm.Potential(name, _tensors([factor.log_density()], known)[0])
        return
    observed = factor.value.array.astype("int64" if factor.law.discrete else "float64")
    kind, keywords = _native(factor.law, known, observed.shape)
    kind(name, **keywords, observed=observed, shape=observed.shape, dims=dims or None)
