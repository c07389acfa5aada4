"""Questions put to the draws in the model's own notation."""

from collections.abc import Callable

import numpy as np

from bayes_pp import graph as g
from bayes_pp.checks.statistics import Estimate, share
from bayes_pp.errors import DataError, ModelError, Span
from bayes_pp.graph import Array, Node
from bayes_pp.model.bound import label_values
from bayes_pp.model.draws import Draws
from bayes_pp.model.forward import require_room
from bayes_pp.model.program import Expression
from bayes_pp.notation import read_question

type Evaluator = Callable[[Node, Draws], Array]

_TESTS = ("less", "less_equal", "equal", "and", "or", "not")


def at_draws(node: Node, draws: Draws) -> Array:
    """By chain, draw and the node's own axes."""
    require_room("the result", draws.count * node.size)
    return g.evaluate_draws([node], draws.pooled, draws.count)[0].reshape(*draws.shape, *node.shape)


def _read[T](question: str, draws: Draws, how: Callable[[Expression], T]) -> tuple[T, Span]:
    expression = read_question(question)
    try:
        return how(expression), expression.span
    except DataError as error:
        # The summary's rows have their labels bare, which in the notation would be names.
        word = error.span.source[error.span.column - 1 :][: error.span.width] if error.span else ""
        if any(word in (dim.labels or ()) for value in draws.layout.bound.reported.values() for dim in value.dims):
            raise DataError(error.message, error.span, f'Put a label in quotes: "{word}".') from None
        raise


def evaluate(question: str, draws: Draws) -> Array:
    value, _ = _read(question, draws, draws.layout.bound.scope.value)
    found = at_draws(value.node, draws)
    if value.node.op in _TESTS and not np.isnan(found).any():
        return found.astype(bool)
    return found if value.labels is None else decoded(found, value.labels)


def decoded(codes: Array, labels: tuple[str, ...]) -> Array:
    """Labels in place of their positions; None where there is none."""
    if (gaps := np.isnan(codes)).any():
        return np.array([*label_values(labels), None], dtype=object)[np.where(gaps, -1, codes).astype(np.intp)]
    return np.array(label_values(labels))[codes.astype(np.intp)]


def probability(question: str, draws: Draws, ess: float) -> Estimate:
    value, span = _read(question, draws, draws.layout.bound.scope.numbers)
    node = value.node
    if node.size != 1:
        fix = 'Pick one, as in a["oslo"] > 0, or count them with sum(). evaluate() gives them all.'
        raise ModelError(f"a probability is of one condition, but this is {node.size:,} of them", span, fix)
    sides = [arg for test in g.walk([node]) if test.op in _TESTS for arg in test.args if arg.unknowns and arg.size == 1]
    if any(np.isnan(at_draws(side, draws)).any() for side in sides):
        raise ModelError(
            "this compares something that is not a number in some draws", span, "Look for a log or a root."
        )
    hits = at_draws(node, draws).reshape(draws.shape)
    if not np.isin(hits, (0, 1)).all():
        raise ModelError("a probability is of something true or false", span, "Compare it, as in b > 0.")
    return share(hits, ess)
