"""Results as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_pp.errors import Error
from bayes_pp.model.values import element_names

if TYPE_CHECKING:
    from bayes_pp.answer import Exact
    from bayes_pp.checks.agreement import Check
    from bayes_pp.fit import Fit


def as_json(document: Any) -> str:
    return json.dumps(_plain(document), indent=1, allow_nan=False)


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not isfinite(value) else value


def of_fit(fit: Fit) -> dict[str, Any]:
    diagnostics = asdict(fit.diagnostics)
    del diagnostics["kinds"]
    return {
        "diagnostics": {"ok": fit.diagnostics.ok, **diagnostics},
        "summary": fit.summary().to_dict("index"),
        "notes": fit.notes,
        "settings": asdict(fit.settings),
    }


def of_check(check: Check) -> dict[str, Any]:
    return {
        "verdict": check.verdict,
        "reason": check.reason,
        "threshold": check.threshold,
        "detectable": dict(check.detectable),
        "comparisons": [asdict(comparison) for comparison in check.comparisons],
        "skipped": check.skipped,
    }


def of_exact(exact: Exact) -> dict[str, Any]:
    document: dict[str, Any] = {"method": exact.method, "log_evidence": exact.log_evidence, "error": exact.error}
    observed, reported = list(exact._bound.observed), exact._bound.reported.items()
    elements = [key for name, value in reported for key in element_names(name, value.dims) if key in exact.posterior]
    for key, names, find in (
        ("posterior", elements, exact.posterior.__getitem__),
        ("predictive", observed, exact.predictive),
        ("prior_predictive", observed, exact.prior_predictive),
    ):
        document[key] = {}
        for name in names:
            try:
                parts = found if isinstance(found := find(name), Mapping) else {name: found}
                document[key] |= {part: _of_marginal(marginal) for part, marginal in parts.items()}
            except Error as error:
                document[key][name] = {"unavailable": error.message}
    return document | {"notes": exact.notes}


def _of_marginal(marginal: Any) -> dict[str, Any]:
    found: dict[str, Any] = {"distribution": str(marginal)}
    if marginal.labels is not None:
        found["probabilities"] = dict(zip(marginal.labels, marginal.pmf(list(marginal.labels)), strict=True))
        if any(isinstance(label, str) for label in marginal.labels):
            return found
    lower, median, upper = marginal.ppf([0.025, 0.5, 0.975])
    return found | {"mean": marginal.mean(), "sd": marginal.std(), "median": median, "lower": lower, "upper": upper}
