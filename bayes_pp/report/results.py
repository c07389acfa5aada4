"""The sheets of a fit and of each judgement on it. The verdict comes first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from math import floor, isfinite, log10
from typing import TYPE_CHECKING

import numpy as np

from bayes_pp.checks.statistics import quantile
from bayes_pp.checks.wording import counted, rounded, with_error
from bayes_pp.report.sheet import Grid, Headline, Paragraph, Sheet, bullets, figure

if TYPE_CHECKING:
    from bayes_pp.checks.agreement import Check
    from bayes_pp.checks.calibration import Calibration
    from bayes_pp.checks.comparisons import Comparison
    from bayes_pp.checks.diagnostics import Diagnostics
    from bayes_pp.checks.loo import Loo
    from bayes_pp.fit import Fit

BRIEF_ROWS = 24
QUANTILES = {"2.5%": 0.025, "median": 0.5, "97.5%": 0.975}


def abridged(names: Sequence[str], most: int = BRIEF_ROWS, first: Sequence[int] = ()) -> list[int]:
    """Which rows to show: those in `first`, and then the start of each vector, so that no scalar is crowded out."""
    vectors = groupby(names, lambda name: name.partition("[")[0].partition(" = ")[0])
    depths = np.array([depth for _, run in vectors for depth, _ in enumerate(run)], dtype=int)
    depths[list(first)[: most // 2]] = -1
    return sorted(np.argsort(depths, kind="stable")[:most].tolist())


def left_out(shown: int, total: int) -> Paragraph | None:
    return Paragraph(f"{shown} of {total:,} rows are shown; print() shows them all.") if shown < total else None


def supported(value: float, error: float) -> str:
    """To the first digit that its error leaves in doubt, even if that leaves no other."""
    if isfinite(error) and error > 0 and -5 < (place := floor(log10(error))) <= 0 and abs(value) < 10.0 ** (place + 1):
        return f"{round(value, -place) + 0.0:.{-place}f}"
    return rounded(value, error)


def _headline(diagnostics: Diagnostics, run: str = "") -> Headline:
    measured = {
        "largest R-hat": (diagnostics.max_r_hat, ".3f"),
        "smallest bulk ESS": (diagnostics.min_ess_bulk, ",.0f"),
        "smallest tail ESS": (diagnostics.min_ess_tail, ",.0f"),
    }
    facts = [f"{what} {value:{style}}" for what, (value, style) in measured.items() if not np.isnan(value)]
    detail = run + ", ".join([counted(diagnostics.divergences, "divergence"), *facts]) + "."
    if diagnostics.ok:
        return Headline("Diagnostics are good.", detail, "pass")
    return Headline("Do not trust these draws.", detail, "fail")


def diagnostics_sheet(diagnostics: Diagnostics) -> Sheet:
    return Sheet(_headline(diagnostics), bullets(diagnostics.problems))


def fit_sheet(fit: Fit, whole: bool = False) -> Sheet:
    layout, statistics = fit._draws.layout, fit._sampled.statistics
    rows: Sequence[int] = range(len(layout.names))
    if not whole:
        rows = abridged(layout.names, first=[] if fit.diagnostics.ok else [int(np.argmin(statistics.ess_bulk))])
    shares = layout.share_rows
    header = ["", "mean", "sd", *QUANTILES, "mcse", "ess_bulk", "ess_tail", "r_hat"]
    return Sheet(
        _headline(fit.diagnostics, f"{counted(statistics.chains, 'chain')} of {counted(statistics.draws, 'draw')}: "),
        bullets(fit.diagnostics.problems),
        Grid(header, [_summary_row(fit, row, row in shares) for row in rows]).filled(),
        left_out(len(rows), len(layout.names)),
        bullets(fit.notes),
    )


def _summary_row(fit: Fit, row: int, is_probability: bool) -> list[str]:
    layout, s = fit._draws.layout, fit._sampled.statistics
    no_mean, error = s.unsupported_mean[row], 0.0 if s.constant[row] else s.mcse_mean[row]
    mean = "nan" if no_mean else supported(s.mean[row], error)
    mcse = "nan" if no_mean else figure(float(f"{error:.1g}"), 1)
    mixing = [f"{s.ess_bulk[row]:.0f}", f"{s.ess_tail[row]:.0f}", f"{s.r_hat[row]:.3f}"]
    mixing = [""] * 3 if s.constant[row] else mixing
    if is_probability:
        return [f"P({layout.names[row]})", mean, "", *[""] * len(QUANTILES), mcse, *mixing]
    sd = "nan" if no_mean or s.unsupported_sd[row] else "0" if s.constant[row] else rounded(s.sd[row], s.mcse_sd[row])
    ordered, found = np.sort(fit._draws.rows[row], axis=None)[None], []
    for p in QUANTILES.values():
        # A quantile's error is how far it moves when its probability moves by a share's error.
        step = np.sqrt(p * (1 - p) / np.fmax(1, s.ess_bulk[row] if p == 0.5 else s.ess_tail[row]))
        with np.errstate(invalid="ignore"):
            low, value, high = (float(quantile(ordered, min(max(at, 0), 1))[0]) for at in (p - step, p, p + step))
        found.append((value, 0.0 if s.constant[row] else (high - low) / 2))
    # Errors of much the same size share their digits, so that the row reads evenly.
    found = [(value, max((e for _, e in found if e <= 5 * own), default=own)) for value, own in found]
    ends = [figure(value, 6) if layout.discrete[row] else supported(value, doubt) for value, doubt in found]
    return [layout.names[row], mean, sd, *ends, mcse, *mixing]


def _size(comparison: Comparison) -> float:
    return float(np.nan_to_num(abs(comparison.gap), nan=np.inf, posinf=np.inf))


def check_sheet(check: Check, whole: bool = False) -> Sheet:
    by_name: dict[str, list[Comparison]] = defaultdict(list)
    for comparison in check.comparisons:
        by_name[comparison.name].append(comparison)
    names, worst = list(by_name), [max(own, key=_size) for own in by_name.values()]
    wrong = sorted((i for i, each in enumerate(worst) if _size(each) > check.threshold), key=lambda i: -_size(worst[i]))
    shown = range(len(names)) if whole else abridged(names, first=wrong)
    rows = []
    for i in shown:
        own = by_name[names[i]]
        # Where there is no mean to compare, the probability nearest a half says most.
        main = next((each for each in own if each.what == "mean"), min(own, key=lambda each: abs(each.exact - 0.5)))
        error = abs((main.sampled - main.exact) / main.gap) if main.gap and isfinite(main.gap) else 0.0
        numbers = [supported(main.exact, error), supported(main.sampled, error)]
        gap = "too large: " * (abs(worst[i].gap) > check.threshold) + f"{abs(worst[i].gap):.1f}"
        rows.append([names[i], main.what, *numbers, gap, worst[i].what, f"{check.detectable[names[i]]:.2f} sd"])
    header = ["", "compared", "exact", "sampled", "largest gap", "found in", "could see"]
    key = "Gaps are in Monte Carlo errors. The last column is the smallest shift that is caught 95 times in 100."
    return Sheet(
        Headline(f"{check.verdict.upper()}.", check.reason, check.verdict),
        bullets([problem for problem in check.problems if problem not in check.reason]),
        *((Grid(header, rows, (0, 1, 5)), Paragraph(key)) if rows else ()),
        left_out(len(rows), len(names)),
    )


def loo_sheet(loo: Loo) -> Sheet:
    detail = f"Leave-one-out over {counted(loo.pointwise.size, 'observation')}, from {counted(loo.draws, 'draw')}."
    fitted = loo.pareto_k[~np.isnan(loo.pareto_k)]
    largest = f"{fitted.max():.2f}, where {loo.good_k:.2f} is allowed" if fitted.size else "no row has a tail"
    rows = [
        ["expected log predictive density", with_error(loo.elpd, loo.se) if loo.se > 0 else figure(loo.elpd)],
        ["effective number of parameters", f"{loo.p:.1f}"],
        ["largest Pareto k", largest],
    ]
    title = "The estimate is reliable." if loo.ok else "Do not trust this estimate."
    headline = Headline(title, detail, "pass" if loo.ok else "fail")
    return Sheet(headline, bullets(loo.problems), Grid(["", "estimate"], rows, (0, 1)))


def worst_calibrated(calibration: Calibration) -> list[int]:
    """The names' positions: first those with a finding, then by how far their ranks are from uniform."""
    distance = np.abs(calibration.curves).max(axis=1, initial=0)
    return sorted(range(len(distance)), key=lambda i: (calibration.findings[i] == "calibrated", -distance[i]))


def calibration_sheet(calibration: Calibration, whole: bool = False) -> Sheet:
    names, findings = calibration.names, calibration.findings
    wrong = [i for i in worst_calibrated(calibration) if findings[i] != "calibrated"]
    shown = range(len(names)) if whole else abridged(names, first=wrong)
    rows = [[names[i], f"{calibration.shift[i]:+.2f}", f"{calibration.width[i]:.2f}", findings[i]] for i in shown]
    key = "Right draws have a shift near 0, in their own sds, and a width near 1."
    return Sheet(
        Headline(f"{calibration.verdict.upper()}.", calibration.reason, calibration.verdict),
        *((Grid(["", "shift", "width", "finding"], rows, (0, 3)), Paragraph(key)) if calibration.rounds else ()),
        left_out(len(rows), len(names)) if calibration.rounds else None,
    )
