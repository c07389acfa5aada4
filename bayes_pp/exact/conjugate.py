"""Integrating out one unknown whose log density is, element by element, a known kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import ImproperPosteriorError
from bayes_pp.exact import forms
from bayes_pp.exact.conditional import ONE, ZERO, Part, call, unknowns_of
from bayes_pp.exact.densities import formula, lgamma
from bayes_pp.exact.expansion import LOG, LOG_REST, SQUARE, Piece, Statistic, expand, gathered
from bayes_pp.exact.problem import Problem, Term, Unknown
from bayes_pp.exact.record import Kernel, Step, Update
from bayes_pp.families import FAMILIES, Law
from bayes_pp.graph import Array, Node
from bayes_pp.graph.ranges import Known, extent

type Gained = Mapping[Statistic, Any]

_LEAST_MASS = 1e-200


class NoMatch(Exception):
    """Why an unknown cannot be integrated out in closed form."""


def _gamma_kernel(power: float) -> Kernel:
    """x to this power is Gamma."""
    form = {1: forms.GAMMA, -1: forms.INVERSE_GAMMA}.get(int(power) if power % 1 == 0 else 0, forms.POWER_GAMMA)
    whole: Any = int(power) if power % 1 == 0 else power
    shapes = {1: "x^(shape - 1) exp(-rate x)", -1: "x^(-shape - 1) exp(-scale / x)"}

    def update(shape: Any, rate: Any, gained: Gained) -> tuple[Any, Any]:
        return shape + gained.get(LOG, 0) / whole if LOG in gained else shape, rate - gained.get(power, 0)

    return Kernel(form, shapes.get(whole, f"x^({whole} shape - 1) exp(-rate x^{whole})"), update, form.parameters[:2])


def _normal_update(mean: Any, precision: Any, gained: Gained) -> tuple[Any, Any]:
    """The data are worth one observation `gained["mean"]` of precision `gained["precision"]`, times exp(c x)."""
    total = precision + gained["precision"]
    shares = mean * (precision / total) + gained["mean"] * (gained["precision"] / total)
    return shares + gained[1] / total if 1 in gained else shares, total


BETA = Kernel(
    forms.BETA,
    "x^(a - 1) (1 - x)^(b - 1)",
    lambda a, b, gained: (a + gained.get(LOG, 0), b + gained.get(LOG_REST, 0)),
    ("a", "b"),
)
DIRICHLET = Kernel(
    forms.BETA, "the product of x^(a - 1)", lambda a, gained: (a + gained.get(LOG, 0),), ("concentration",)
)
NORMAL = Kernel(forms.NORMAL, "exp(-precision (x - mean)^2 / 2)", _normal_update, ("mean", "precision"))
PARETO = Kernel(forms.PARETO, "x^(-shape - 1)", lambda shape, gained: (shape - gained.get(LOG, 0),), ("shape",))
POWER = Kernel(forms.POWER, "x^(shape - 1)", lambda shape, gained: (shape + gained.get(LOG, 0),), ("shape",))
UNIFORM = Kernel(forms.UNIFORM, "1", lambda gained: (), ())


@dataclass(frozen=True)
class _Reading:
    """Terms by statistic. Each piece comes with the shape of its term."""

    pieces: list[tuple[Piece, g.Shape]]
    rest: list[Node]
    """What is free of the unknown."""
    size: int

    def totals(self) -> dict[Statistic, Node]:
        found: dict[Statistic, Node] = {}
        for piece, shape in self.pieces:
            total = gathered(piece.coefficient, piece.which, shape, self.size)
            found[piece.statistic] = found.get(piece.statistic, ZERO) + total
        return {key: total for key, total in found.items() if not total.is_constant or total.array.any()}

    def bell(self) -> tuple[Node, Node, Node]:
        """Its squares, completed: a mean, a precision and the height there."""
        squares = [(p, shape, p.line or (ONE, ZERO)) for p, shape in self.pieces if p.statistic in (SQUARE, 2)]
        precision = pull = height = ZERO
        for piece, shape, (slope, offset) in squares:
            precision += gathered(-2 * piece.coefficient * slope**2, piece.which, shape, self.size)
            pull += gathered(2 * piece.coefficient * slope * offset, piece.which, shape, self.size)
        never_flat = precision.is_constant and precision.array.all()
        mean = pull / precision if never_flat else g.where(precision, pull / precision, 0)
        for piece, shape, (slope, offset) in squares:
            own = g.take(mean, piece.which) if self.size > 1 else g.reshape(mean, ())
            height += gathered(piece.coefficient * (slope * own + offset) ** 2, piece.which, shape, self.size)
        return mean, precision, height


def _read(nodes: list[tuple[Node, str]], unknown: Unknown, known: Known) -> _Reading:
    pieces, rest = [], []
    for node, source in nodes:
        found = expand(node, unknown.name, known)
        if found is None:
            raise NoMatch(f"{source} is not a sum of powers and logarithms of it")
        pieces += [(piece, node.shape) for piece in found if piece.statistic != 0]
        rest += [g.broadcast(piece.coefficient, node.shape) for piece in found if piece.statistic == 0]
    return _Reading(pieces, rest, unknown.size)


def _source(term: Term) -> str:
    if term.is_limit:
        return f"the range allowed by {term.factor.name if term.factor else 'its order'}"
    return f"the log density of {term.factor.name}" if term.factor else "what the other unknowns leave"


def integrate_out(problem: Problem, name: str, known: Known, has_prior: bool) -> tuple[Step, Problem]:
    """`has_prior` is false once an earlier step has used up the terms of its prior."""
    unknown = problem.unknowns[name]
    variable = unknown.variable
    assert variable is not None
    if variable.law.event_ndim and variable.law.family.name != "Dirichlet":
        raise NoMatch(f"its prior, {variable.law.family.name}, ties its elements together")
    law = variable.law if has_prior else Law(FAMILIES["Flat"], ())
    own = [t for t in problem.terms if has_prior and t.factor is variable.prior[0] and not t.is_limit]
    others = [term for term in problem.terms_with(name) if term not in own]
    data = _read([(term.node, _source(term)) for term in others], unknown, known)
    if law.family.name == "Dirichlet":
        updates, parts, evidence = _dirichlet(law, data, unknown)
    else:
        updates, parts, evidence = _mixed(law, data, unknown, known)
    shown = " or ".join(dict.fromkeys("Dirichlet" if u.kernel is DIRICHLET else u.kernel.form.name for u in updates))
    description = f"{name} has the kernel of a {'truncated ' * any(part.truncated for part in parts)}{shown}"
    independent = updates[0].kernel is not DIRICHLET
    step = Step("kernel", (name,), unknowns_of(parts), description, {name: tuple(parts)}, independent, tuple(updates))
    return step, problem.without([name], [*own, *others], [*data.rest, evidence])


def _flat(node: Node, unknown: Unknown) -> Node:
    return g.reshape(g.broadcast(node, unknown.node.shape), (unknown.size,)) if node.shape else node


def _dirichlet(law: Law, data: _Reading, unknown: Unknown) -> tuple[list[Update], list[Part], Node]:
    gained, shape = data.totals(), unknown.node.shape
    if set(gained) - {LOG} or unknown.lower.any() or (unknown.upper != 1).any():
        raise NoMatch("it enters the likelihood other than through the logarithms of its elements")
    prior, counts = g.broadcast(law.parameters[0], shape), g.reshape(gained.get(LOG, g.number(np.zeros(shape))), shape)
    (after,) = DIRICHLET.update(prior, {LOG: counts})
    _require_mass(after, unknown, 0)
    evidence = g.along("sum", call(forms.log_rising, prior, counts))
    evidence -= call(forms.log_rising, g.along("sum", prior), g.along("sum", counts))
    # Beside a large concentration, the total has lost the digits of small ones.
    total = g.expand(g.along("sum", after), -1)
    is_large = g.less(total, 1.5 * after)
    rest = g.where(is_large, g.expand(g.along("sum", g.where(is_large, 0, after)), -1), total - after)
    part = Part(forms.BETA, (_flat(after, unknown), _flat(rest, unknown)))
    update = Update(DIRICHLET, (_flat(prior, unknown),), gained, (_flat(after, unknown),), evidence)
    return [update], [part], evidence


def _components(law: Law) -> list[tuple[Node, Law]]:
    if not law.components:
        return [(ONE, law)]
    weights = [g.take(law.parameters[0], k, -1) for k in range(len(law.components))]
    return [(w * v, leaf) for w, each in zip(weights, law.components, strict=True) for v, leaf in _components(each)]


def _mixed(law: Law, data: _Reading, unknown: Unknown, known: Known) -> tuple[list[Update], list[Part], Node]:
    gained, components = data.totals(), _components(law)
    updates, parts = zip(*(_updated(each, data, gained, unknown, known) for _, each in components), strict=True)
    if not law.components:
        return list(updates), list(parts), g.broadcast(updates[0].log_gain, (unknown.size,))
    pairs = zip(components, updates, strict=True)
    logs = g.stack([g.broadcast(g.log(_flat(w, unknown)) + u.log_gain, (unknown.size,)) for (w, _), u in pairs])
    weights = g.exp(g.along("log_softmax", logs, 0))
    weighted = [replace(part, weight=g.take(weights, k)) for k, part in enumerate(parts)]
    return list(updates), weighted, g.along("logsumexp", logs, 0)


def _bounds(law: Law, unknown: Unknown) -> tuple[Array, Array]:
    ends = [unknown.lower, unknown.upper]
    for side, (end, tighter) in enumerate(zip(law.bounds(), (np.maximum, np.minimum), strict=True)):
        if end is not None and not end.is_constant:
            raise NoMatch("its range depends on other unknowns")
        ends[side] = ends[side] if end is None else tighter(ends[side], _flat(end, unknown).array)
    if (ends[0] >= ends[1]).any():
        raise NoMatch("the data rule out a component of its prior")
    return ends[0], ends[1]


def _updated(law: Law, data: _Reading, gained: Gained, unknown: Unknown, known: Known) -> tuple[Update, Part]:
    lower, upper = _bounds(law, unknown)
    known = {**known, unknown.name: (lower.min(), upper.max())}
    name = law.family.name
    # These keep their own parameters: a - 1 + 1 is not a, when a is tiny.
    kernels: dict[str, set[Statistic]] = {"Beta": {LOG, LOG_REST}, "Gamma": {LOG, 1}, "InverseGamma": {LOG, -1}}
    direct = kernels.get(name)
    terms = [] if direct else formula(law, unknown.node, known).terms
    prior = _read([(g.broadcast(term, unknown.node.shape), "its log prior") for term in terms], unknown, known)
    had = prior.totals()
    statistics = (direct or set(had)) | set(gained)
    powers = [key for key in statistics if not isinstance(key, str)]
    log, log_rest = had.get(LOG, ZERO), had.get(LOG_REST, ZERO)
    own = tuple(_flat(node, unknown) for node in law.parameters) if direct else ()
    if (
        statistics <= {LOG, LOG_REST}
        and lower.min() >= 0
        and upper.max() <= 1
        and (statistics - {LOG} or upper.min() == 1)
    ):
        update, part = _beta(own or (log + 1, log_rest + 1), gained, bool(direct))
    elif statistics & {SQUARE, 2} and statistics <= {SQUARE, 1, 2}:
        update, part = _normal(prior, had, data, gained)
    elif len(powers) == 1 and statistics <= {LOG, *powers} and lower.min() >= 0:
        power = powers[0]
        update, part = _gamma(own or ((log + 1) / power, -had.get(power, ZERO)), gained, power, bool(direct))
    elif statistics <= {LOG}:
        update, part = _power(log, gained, lower, upper, unknown)
    else:
        found = sorted(key if isinstance(key, str) else f"x^{key:g}" for key in statistics)
        raise NoMatch(f"its log density mixes {', '.join(found)}, which is no known kernel")
    part, log_mass = _truncated(part, update, lower, upper, unknown)
    constant = sum((_flat(node, unknown) for node in prior.rest), log_mass)
    if direct and law.truncated:
        constant += _flat(formula(law, unknown.node, known).terms[-1], unknown)
    positive = update.posterior[update.kernel is NORMAL :]
    return replace(update, log_gain=_diverging(update.log_gain, positive, known) + constant), part


def _diverging(log_area: Node, parameters: tuple[Node, ...], known: Known) -> Node:
    """Infinite where a parameter that depends on other unknowns is not positive."""
    for node in parameters:
        if not node.is_constant and extent(node, known)[0] < 0:
            log_area = g.where(g.apply("less_equal", node, 0), np.inf, log_area)
    return log_area


def _beta(prior: tuple[Node, ...], gained: Gained, normalised: bool) -> tuple[Update, Part]:
    after = BETA.update(*prior, gained)
    if normalised:
        (a, b), hits, misses = prior, gained.get(LOG, ZERO), gained.get(LOG_REST, ZERO)
        gain = call(forms.log_rising, a, hits) + call(forms.log_rising, b, misses)
        gain -= call(forms.log_rising, a + b, hits + misses)
    else:
        gain = call(forms.log_beta, *after)
    return Update(BETA, prior, gained, after, gain), Part(forms.BETA, after)


def _gamma(prior: tuple[Node, ...], gained: Gained, power: float, normalised: bool) -> tuple[Update, Part]:
    kernel = _gamma_kernel(power)
    shape, rate = kernel.update(*prior, gained)
    if normalised:
        more = gained.get(LOG, ZERO) / power
        gain = call(forms.log_rising, prior[0], more) - more * g.log(rate)
        gain -= prior[0] * g.apply("log1p", -gained.get(power, ZERO) / prior[1])
    else:
        gain = lgamma(shape) - shape * g.log(rate) - g.log(abs(power))
    parameters = (shape, rate, g.number(power))[: len(kernel.form.parameters)]
    return Update(kernel, prior, gained, (shape, rate), gain), Part(kernel.form, parameters)


def _normal(prior: _Reading, had: Gained, data: _Reading, totals: Gained) -> tuple[Update, Part]:
    (mean, precision, height), (seen, weight, fit) = prior.bell(), data.bell()
    gained: dict[Statistic, Node] = {"mean": seen, "precision": weight}
    if 1 in had or 1 in totals:
        gained[1] = had.get(1, ZERO) + totals.get(1, ZERO)
    after, total = NORMAL.update(mean, precision, gained)
    gain = height + fit - precision * (weight / total) * (seen - mean) ** 2 / 2 + forms.LOG_ROOT_TAU - g.log(total) / 2
    if 1 in gained:
        gain += gained[1] * (after - gained[1] / (2 * total))
    update = Update(NORMAL, (mean, precision), gained, (after, total), gain)
    return update, Part(forms.NORMAL, (after, 1 / g.sqrt(total)))


def _power(log: Node, gained: Gained, lower: Array, upper: Array, unknown: Unknown) -> tuple[Update, Part]:
    low, high, exponent = g.data(lower), g.data(upper), log + gained.get(LOG, ZERO) + 1
    if not gained and log is ZERO:
        for ends in (upper, lower):
            _require_mass(g.number(np.isfinite(ends)), unknown, ends[np.argmin(np.isfinite(ends))])
        return Update(UNIFORM, (), gained, (), g.log(high - low)), Part(forms.UNIFORM, (low, high))
    if np.isinf(upper).all():
        _require_mass(-exponent, unknown, np.inf)
    if not lower.any():
        _require_mass(exponent, unknown, 0)
    falls = np.isinf(upper).all() or (exponent.is_constant and (exponent.array < 0).all())
    kernel, prior, end = (PARETO, -log - 1, low) if falls else (POWER, log + 1, high)
    if not (np.isfinite(end.array) & (end.array > 0)).all():
        raise NoMatch("it is a power with no finite area")
    (shape,) = kernel.update(prior, gained)
    gain = exponent * g.log(end) - g.log(shape)
    return Update(kernel, (prior,), gained, (shape,), gain), Part(kernel.form, (shape, end))


def _require_mass(parameter: Node, unknown: Unknown, end: float) -> None:
    if parameter.is_constant and (bad := np.ravel(parameter.array <= 0)).any():
        raise escaping(unknown.element_name(int(np.argmax(bad))), end)


def escaping(name: str, end: float) -> ImproperPosteriorError:
    place = {np.inf: "infinity", -np.inf: "minus infinity"}.get(end, f"{end:g}")
    return ImproperPosteriorError(
        f"there is no posterior: prior times likelihood has infinite mass as {name} goes to {place}",
        fix=f"Give {name} a prior with less mass there.",
    )


def _truncated(part: Part, update: Update, lower: Array, upper: Array, unknown: Unknown) -> tuple[Part, Node]:
    """The part between these bounds, and the logarithm of its mass there."""
    if part.form is forms.UNIFORM:
        return part, ZERO
    least, most = part.form.support(*(node.value for node in part.parameters))
    low, high = g.data(lower) if (lower > least).any() else None, g.data(upper) if (upper < most).any() else None
    # The end at which each parameter, if it is not positive, lets the mass escape.
    rises = part.form is forms.GAMMA or (part.form is forms.POWER_GAMMA and part.parameters[2].array > 0)
    ends = {BETA: (0, 1), NORMAL: (None, np.inf), PARETO: (np.inf,), POWER: (0,)}
    for node, end in zip(update.posterior, ends.get(update.kernel, (0, np.inf) if rises else (np.inf, 0)), strict=True):
        if end is None or not node.is_constant or (node.array > 0).all():
            continue
        # Where a rate or a precision is exactly zero, another kind of kernel is left.
        decides = update.kernel is BETA or node is update.posterior[0] or (node.array < 0).any()
        if decides and (upper == end if end else lower == end).all():
            _require_mass(node, unknown, end)
        raise NoMatch("its kernel has no finite area of its own")
    if low is None and high is None:
        return part, ZERO
    if unknowns_of([part]):
        raise NoMatch("it is truncated, and its parameters depend on other unknowns")
    part = replace(part, lower=low, upper=high)
    with np.errstate(all="ignore"):
        fixed = part.fixed()
        mass, nearer = fixed.mass(), np.minimum(replace(fixed, lower=None).mass(), replace(fixed, upper=None).mass())
    if not (mass > np.maximum(_LEAST_MASS, 1e-6 * nearer)).all():
        raise NoMatch("it is truncated to where its kernel has too little mass to compute")
    return part, g.log(g.data(mass))
