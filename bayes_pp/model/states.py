"""The values that finite discrete unknowns can take."""

from collections.abc import Mapping, Sequence
from math import log, prod

import numpy as np

from bayes_pp import graph as g
from bayes_pp import limits
from bayes_pp.families import Law
from bayes_pp.graph import Array, Node
from bayes_pp.model.bound import Variable

_PROBE_CELLS = 20_000_000


def joint_count(variables: Sequence[Variable], alike: bool = False) -> float:
    """How many joint states there are; infinity if past the limit or unbounded."""
    if any(variable.states is None for variable in variables):
        return np.inf
    log_count = sum(log(len(v.states or ())) * (1 if alike else prod(v.shape)) for v in variables)
    return round(np.exp(log_count)) if log_count < log(limits.DISCRETE_STATES + 0.5) else np.inf


def joint_states(variables: Sequence[Variable], alike: bool = False) -> dict[str, Array]:
    """Every joint state, along a first axis. With `alike`, all elements of an unknown take the same value."""
    count = stride = int(joint_count(variables, alike))
    states = {}
    for variable in variables:
        assert variable.states is not None
        digits = []
        for _ in range(1 if alike else prod(variable.shape)):
            stride //= len(variable.states)
            digits.append(variable.states.start + np.arange(count) // stride % len(variable.states))
        table = np.stack(digits, axis=-1, dtype=float)
        states[variable.name] = np.broadcast_to(table, (count, prod(variable.shape))).reshape(count, *variable.shape)
    return states


def probe(node: Node, unknowns: Mapping[str, Variable]) -> Array | None:
    """A node's values over the states of the unknowns in it; None unless they are all finite and few enough."""
    variables = [unknowns[name] for name in sorted(node.unknowns)]
    widest = max(part.size for part in g.walk([node]))
    for alike in (False, True):
        if joint_count(variables, alike) * widest <= max(_PROBE_CELLS, 100 * widest):
            return g.evaluate_batch([node], joint_states(variables, alike))[0]
    return None


def states_of(law: Law, unknowns: Mapping[str, Variable]) -> range | None:
    lower, upper = law.bounds()
    if not law.discrete or lower is None or upper is None:
        return None
    least, most = probe(lower, unknowns), probe(upper, unknowns)
    if least is None or most is None or not (-(2**53) < least.min() <= most.max() < 2**53):
        return None
    return range(int(least.min()), int(most.max()) + 1)
