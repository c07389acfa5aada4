"""What a run leaves behind. Light to import, so that a saved fit opens without PyMC."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bayes_pp.checks.diagnostics import Diagnostics, diagnose
from bayes_pp.checks.statistics import Statistics, measure
from bayes_pp.graph import Array
from bayes_pp.model.draws import Draws


@dataclass(frozen=True, eq=False)
class Sampled:
    draws: Draws
    sample_stats: dict[str, Array]
    notes: tuple[str, ...]
    problems: tuple[str, ...]
    """Those that the sampler knows of and the draws cannot show, such as a mode left out."""
    statistics: Statistics
    diagnostics: Diagnostics

    @staticmethod
    def judged(
        draws: Draws, sample_stats: dict[str, Array], notes: Sequence[str], problems: Sequence[str], cores: int
    ) -> Sampled:
        layout, statistics = draws.layout, measure(draws.rows, cores)
        found = diagnose(layout.names, statistics, sample_stats, discrete=layout.discrete, derived=layout.derived)
        for problem in problems:
            found = found.with_problem(problem)
        return Sampled(draws, sample_stats, tuple(notes), tuple(problems), statistics, found)
