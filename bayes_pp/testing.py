"""For test suites: does a sampler draw the right posterior?"""

from typing import Any

from bayes_pp.answer import Exact
from bayes_pp.checks.agreement import Check
from bayes_pp.comparing import check


def assert_matches_exact(draws: Any, exact: Exact) -> Check:
    """Raise AssertionError unless `bp.check` passes. Draws too poor to tell do not pass."""
    __tracebackhide__ = True
    result = check(draws, exact)
    if result.verdict != "pass":
        raise AssertionError(str(result))
    return result
