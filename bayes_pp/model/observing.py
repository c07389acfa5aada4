"""An `observe` line to its likelihood: the data checked against the law, gaps left out, censored rows set apart."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import DataError, ModelError, Span
from bayes_pp.families import Law, series
from bayes_pp.families.constraints import FLAG, NON_NEGATIVE, Constraint
from bayes_pp.graph import Array, Node
from bayes_pp.model.blame import missing, refuse, require_finite
from bayes_pp.model.bound import Factor, Variable
from bayes_pp.model.expressions import Expressions
from bayes_pp.model.labels import as_labels, as_numbers, recode
from bayes_pp.model.laws import Placed, require_cdf
from bayes_pp.model.program import CENSORING, Statement
from bayes_pp.model.values import Value, align, label_numbers, merge

_PER_ROW = (*CENSORING, "weights")


def outcome(
    scope: Expressions, statement: Statement, placed: Placed, read: Callable[[bool], Value], declared: bool
) -> Value:
    """The observations as numbers or, for a family of labels, as positions among its labels.

    `read` gives them, as labels if asked; `declared` is whether those have a declared order.
    """
    value = read(False)
    name, span, distribution = statement.name, statement.span, statement.distribution
    if placed.law.family.name != "Categorical":
        if "levels" in distribution.modifiers:
            raise ModelError("levels= is for Categorical, OrderedLogistic and OrderedProbit", span)
        return as_numbers(value, span)
    labelled = as_labels(read(True), span)
    found, count = labelled.labels or (), placed.law["p"].shape[-1]
    labels = placed.labels or levels(scope, statement)
    if labels is None:
        ordered = distribution.family.name.startswith("Ordered")
        numbers = label_numbers(found)
        if ordered:
            from_zero = found == tuple(map(str, range(count))) or (len(found) != count and 0 in (numbers or ()))
        else:
            from_zero = not (declared and len(found) == count)
        if value.labels is None and from_zero:
            return value
        if ordered and not numbers and not declared:
            fix = f"""List them in order, as in levels=["{'", "'.join(found[:3])}", ...]."""
            raise DataError(f"the levels of {name} have no declared order", span, fix)
        labels = tuple(sorted(found, key=float)) if ordered and not declared else found
    if len(labels) != count:
        fix = "K levels take K − 1 cutpoints, or K probabilities. If a level never occurs, list them all in levels=."
        raise DataError(f"{name} has {len(labels)} levels, but its family is given {count}", span, fix)
    return Value(recode(labelled, labels, name, span), value.dims, labels)


def levels(scope: Expressions, statement: Statement) -> tuple[str, ...] | None:
    if (written := statement.distribution.modifiers.get("levels")) is None:
        return None
    listed = scope.labels(written)
    codes = listed.node.array
    if codes.ndim != 1 or np.isnan(codes).any() or len(set(codes)) < len(codes):
        raise ModelError("levels= lists each level once", written.span)
    return tuple((listed.labels or ())[int(code)] for code in codes)


def likelihood(scope: Expressions, statement: Statement, variable: Variable) -> tuple[Factor, ...]:
    name, span, law, value = variable.name, variable.span, variable.law, variable.observed
    assert value is not None
    if not law.proper:
        raise ModelError("what is observed needs a proper family, which Flat is not", statement.distribution.span)
    gaps = missing(value)
    if (bad := ~np.isfinite(value.array) & ~gaps).any():
        raise refuse(value, bad, f"{name} must be finite", span)
    extras = _modifiers(scope, statement, variable)
    whole = Factor(name, law, variable.batch_shape, value, weight=extras.pop("weights", None))
    if variable.is_series:
        later, step = series.steps(law, value)[1]
        rows = np.arange(value.size).reshape(value.shape)[..., -later.shape[-1] :].ravel()
        whole, gaps = replace(whole, law=step, shape=later.shape, value=later, rows=rows), gaps[..., -later.shape[-1] :]
    elif law.event_ndim:
        whole, gaps = _without_gaps(whole, gaps, span)
    used = ~gaps
    if whole.weight is not None:
        _require(whole.weight, NON_NEGATIVE, used, "weights=", span)
        used = used & (whole.weight.array > 0)
    factors = [
        factor if rows.all() else factor.select(np.flatnonzero(rows))
        for factor, rows in _by_censoring(whole, used, extras, span)
        if rows.any()
    ]
    for factor in factors:
        _check_outcomes(factor, statement.distribution.family.name, span)
        require_finite([node for node, _ in factor.nodes()], f"the line for {name}", span, open_ends(factor.law))
    return tuple(factors)


def beside(scope: Expressions, statement: Statement) -> frozenset[str]:
    """The columns of flags and weights, which have a value for each row although a prediction needs none."""
    written = [value for key, value in statement.distribution.modifiers.items() if key in _PER_ROW]
    return frozenset().union(*(dim.sources for part in written for dim in scope.value(part).dims if dim.kind == "rows"))


def open_ends(law: Law) -> list[Node]:
    """The nodes that may be infinite."""
    inner = [node for component in law.components for node in open_ends(component)]
    return [*inner, *(bound for bound in (law.lower, law.upper) if bound is not None)]


def _modifiers(scope: Expressions, statement: Statement, variable: Variable) -> dict[str, Node]:
    batch, found = variable.dims[: len(variable.batch_shape)], {}
    for key, written in statement.distribution.modifiers.items():
        if key in _PER_ROW:
            value = scope.numbers(written)
            if len(merge([batch, value.dims], written.span)) > len(batch):
                raise DataError(f"{key}= needs one value for each observation of {variable.name}", written.span)
            if key in CENSORING:
                require_cdf(variable.law, "censored", written.span)
            found[key] = align(value, batch)
    return found


def _require(node: Node, constraint: Constraint, rows: Array, what: str, span: Span) -> None:
    if (bad := ~constraint.holds(node.array) & rows).any():
        raise refuse(node, bad, f"{what} must be {constraint.words}", span, core=constraint.ndim)


def _without_gaps(whole: Factor, gaps: Array, span: Span) -> tuple[Factor, Array]:
    """For vectors: which are missing altogether."""
    assert whole.value is not None
    if whole.law.family.name == "MvNormal" and gaps.ndim == 1 and gaps.any() and not gaps.all():
        # The known part of a Normal vector is Normal.
        known = g.data(np.flatnonzero(~gaps))
        mean, cov, value = g.select([*((node, 0) for node in whole.law.parameters), (whole.value, 0)], known)
        return replace(whole, law=Law(whole.law.family, (mean, *g.select([(cov, 1)], known))), value=value), np.array(
            False
        )
    axes = tuple(range(-whole.law.event_ndim, 0))
    absent = gaps.all(axis=axes, keepdims=True)
    if (bad := gaps & ~absent).any():
        raise refuse(whole.value, bad, f"each vector of {whole.name} must be whole or missing altogether", span)
    return whole, gaps.all(axis=axes)


def _by_censoring(whole: Factor, used: Array, flags: dict[str, Node], span: Span) -> list[tuple[Factor, Array]]:
    value = whole.value
    assert value is not None
    kinds = []
    for key, node in flags.items():
        if key == "censored_up_to":
            if (bad := used & (node.array < value.array)).any():
                raise refuse(node, bad, f"censored_up_to= must not be below {whole.name}", span)
            kinds.append((replace(whole, value=None, low=value), used & np.isposinf(node.array)))
            between = used & np.isfinite(node.array) & (node.array > value.array)
            kinds.append((replace(whole, value=None, low=value, high=node), between))
        else:
            _require(node, FLAG, used, f"{key}=", span)
            low, high = (value, None) if key == "right_censored" else (None, value)
            kinds.append((replace(whole, value=None, low=low, high=high), used & (node.array == 1)))
    times = sum((rows.astype(int) for _, rows in kinds), np.zeros(whole.shape, dtype=int))
    if (times > 1).any():
        raise refuse(value, times > 1, "it can be censored in only one way", span)
    return [(whole, used & (times == 0)), *kinds]


def _check_outcomes(factor: Factor, written: str, span: Span) -> None:
    law, name = factor.law, factor.name
    family = (law.components[-1] if law.components else law).family
    rule = f"as {written} data, {name}"
    for node in (factor.value, factor.low, factor.high):
        if node is not None:
            _require(node, family.values, np.array(True), rule, span)
    lower, upper = law.bounds()
    strict = all(part.family.open_support for part in law.components or (law,))
    edges = family.support(*law.parameters) if strict and not law.components else (lower, upper)
    # A censored value is impossible only if all that it allows is.
    for bound, edge, node, sign, words in (
        (lower, edges[0], factor.value or factor.high, 1, ("at least", "above")),
        (upper, edges[1], factor.value or factor.low, -1, ("at most", "below")),
    ):
        for end, is_open in ((edge if strict else None, True), (bound, False)):
            if end is None or node is None or not (limit := g.as_node(end)).is_constant:
                continue
            room = sign * (node.array - limit.array)
            if (bad := room <= 0 if is_open or (factor.value is None and not law.discrete) else room < 0).any():
                shown = np.broadcast_to(limit.array, bad.shape).flat[np.argmax(bad)]
                fix = "Its outcomes count from 0, unless levels= lists them." if family.name == "Categorical" else None
                raise refuse(node, bad, f"{rule} must be {words[is_open]} {shown:.12g}", span, fix)
    if "n" in law.family.parameters and law.event_ndim and factor.value is not None and law["n"].is_constant:
        bad = factor.value.array.sum(axis=-1) != law["n"].array
        if bad.any():
            fix = f"Each row's own total is sum({name}, axis=1)." if bad.ndim == 1 else None
            raise refuse(factor.value, bad, f"{rule} must sum to n", span, fix, core=1)


def unused(variable: Variable) -> int:
    """How many observations are missing."""
    assert variable.observed is not None
    gaps = np.isnan(variable.observed.array)
    return int(gaps.sum()) // (prod(gaps.shape[len(variable.batch_shape) :]) if variable.batch_shape else 1)
