"""The record that describes a family. Validation, help text and the reference page all come from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_pp.families.constraints import REAL, Constraint
from bayes_pp.graph import Array

_UNDERFLOW = -600


@dataclass(frozen=True)
class Spelling:
    """One way to give a family's arguments."""

    signature: str
    """Such as "mean, sd=": an argument with "=" must be named, and a number after it is its default."""
    constraints: tuple[Constraint, ...]
    to: Callable[..., Any] | None = None
    """From these arguments to the family's parameters, or to a `Law` of another family."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(word.partition("=")[0] for word in self.signature.split(", ") if word)

    @cached_property
    def positional(self) -> tuple[str, ...]:
        return tuple(word for word in self.signature.split(", ") if word and "=" not in word)

    @cached_property
    def defaults(self) -> dict[str, float]:
        pairs = (word.partition("=") for word in self.signature.split(", "))
        return {name: float(default) for name, _, default in pairs if default}


@dataclass(frozen=True)
class Requirement:
    """A condition on several parameters together."""

    words: str
    holds: Callable[..., Array]


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """Its parameters are the arguments of its first spelling; each function below takes them in that order.

    A family whose spellings all lead to another family's `Law` needs none of those functions.
    """

    name: str
    about: str
    spellings: tuple[Spelling, ...]
    support: Callable[..., tuple[Any, Any]] = lambda *_: (None, None)
    """The least and greatest value, as numbers or nodes; None where there is no bound."""
    scipy: Callable[..., tuple[Any, ...]] | None = None
    """The name of its counterpart in `scipy.stats`, then that one's arguments."""
    pymc: Callable[..., tuple[str, dict[str, Any]]] | None = None
    """The name of its counterpart in PyMC, and that one's keywords."""
    draw: Callable[..., Array] | None = None
    """Random values, given a NumPy generator and the result's shape before the parameters."""
    logpdf: Callable[..., Array] | None = None
    """Given the value first; for a family whose SciPy counterpart is absent or cannot take many parameters at once."""
    values: Constraint = REAL
    """What one value is, beyond lying in the support."""
    discrete: bool = False
    has_cdf: bool = True
    """Whether it can be truncated and censored."""
    open_support: bool = False
    """Whether the bounds themselves are impossible, or of infinite density, and so no valid observation."""
    location_scale: tuple[str | None, str] | None = None
    """The parameters that only shift and stretch it."""
    symmetric: bool = False
    """About its location."""
    requires: Requirement | None = None
    aliases: tuple[tuple[str, str], ...] = ()

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.spellings[0].names

    @cached_property
    def cores(self) -> tuple[int, ...]:
        """The axes in one value, then in each parameter."""
        return (self.values.ndim, *(constraint.ndim for constraint in self.spellings[0].constraints))

    @property
    def usage(self) -> tuple[str, ...]:
        return tuple(f"{self.name}({spelling.signature})" for spelling in self.spellings)

    def __repr__(self) -> str:
        return self.name

    def scipy_call(self, method: str, x: Array, *parameters: Array) -> Array:
        import scipy.stats

        assert self.scipy is not None
        name, *arguments = self.scipy(*parameters)
        return getattr(getattr(scipy.stats, name), method)(x, *arguments)

    def evaluate(self, op: str, x: Array, *parameters: Array) -> Array:
        """`logpdf`, `logcdf` or `logsf` by SciPy. Parameters that are not allowed have no density, as in PyMC."""
        if op == "logpdf" and self.logpdf:
            result = self.logpdf(x, *parameters)
        else:
            result = self.scipy_call("logpmf" if op == "logpdf" and self.discrete else op, x, *parameters)
        if op != "logpdf" and (result < _UNDERFLOW).any():
            sign = 1 if op == "logsf" else -1
            height, rate = self.decay(np.floor(x) + (sign > 0) if self.discrete else x, sign, *parameters)
            far = height - np.log(-np.expm1(-rate) if self.discrete else rate)
            result = np.where((result == -np.inf) & (far < _UNDERFLOW), far, result)
        return np.where(np.isnan(result), -np.inf, result)

    def decay(self, x: Array, sign: Array | int, *parameters: Array) -> tuple[Array, Array]:
        """The log density, and its fall for each unit that way. Where a tail underflows, that is all but constant."""
        step = 1 if self.discrete else 1e-6 * np.abs(x)
        near, far = (self.evaluate("logpdf", x + sign * k * step, *parameters) for k in (0, 1))
        return near, (near - far) / step
