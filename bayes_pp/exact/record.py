"""The record of how an answer was derived.

Every number in it is a graph `Node`, and constants keep the `op` and `args` that made them, so that a reader can
redo the same arithmetic on fractions or symbols. `Exact.general` has the steps with the observations as unknowns.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from bayes_pp.exact.conditional import Conditional
from bayes_pp.exact.expansion import Statistic
from bayes_pp.exact.forms import Form
from bayes_pp.graph import Node

if TYPE_CHECKING:
    from bayes_pp.exact.gaussian import Gaussian

type Method = Literal["enumeration", "conjugate", "quadrature"]


@dataclass(frozen=True, eq=False)
class Kernel:
    """A shape of log density that has a known integral."""

    form: Form
    shape: str
    """In words and x, such as "x^(a - 1) (1 - x)^(b - 1)"."""
    update: Callable[..., tuple[Any, ...]]
    """From the prior's parameters, then a mapping like `Update.gained`, to the posterior's.

    It only adds, multiplies and divides, so it runs on nodes, NumPy arrays and SymPy expressions alike.
    """
    parameters: tuple[str, ...]
    """What `update` takes and gives. They are the form's, but for a Normal, which has its mean and precision."""


@dataclass(frozen=True, eq=False)
class Update:
    """One conjugate update. Nodes have an entry for each element of the unknown, flattened, or one for all."""

    kernel: Kernel
    prior: tuple[Node, ...]
    """The prior read as this kernel, so 2 x is (a, b) = (2, 1). It may be improper, as a Flat prior's is."""
    gained: Mapping[Statistic, Node]
    """What the other terms multiply each statistic of x by. See `conjugate.NORMAL` for a Normal's."""
    posterior: tuple[Node, ...]
    log_gain: Node
    """The logarithm of the integral of the prior times those statistics' part of the other terms."""


@dataclass(frozen=True, eq=False)
class Step:
    """Unknowns that were integrated or summed out in closed form, given those that remained."""

    kind: Literal["kernel", "gaussian", "wishart", "sum"]
    names: tuple[str, ...]
    given: frozenset[str]
    """The unknowns that its result depends on."""
    description: str
    laws: Mapping[str, Conditional] = field(default_factory=dict)
    """By name, the posterior of the elements, flattened, given those unknowns."""
    independent: bool = True
    """Whether the elements are, given those unknowns."""
    updates: tuple[Update, ...] = ()
    """One for each component of the prior."""
    gaussian: Gaussian | None = None


@dataclass(frozen=True)
class Declined:
    method: Method
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Derivation:
    """Names are the model's, but for those that `restating` brings in, such as "b's component"."""

    steps: tuple[Step, ...]
    summed: tuple[str, ...]
    """The discrete unknowns whose joint states were then enumerated."""
    integrated: tuple[str, ...]
    """The continuous unknowns that were integrated numerically."""
    declined: tuple[Declined, ...]
    """Why each of those had no closed form."""

    @property
    def method(self) -> Method:
        if self.integrated:
            return "quadrature"
        return "conjugate" if any(step.kind != "sum" for step in self.steps) else "enumeration"
