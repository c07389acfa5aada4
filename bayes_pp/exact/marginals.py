"""The exact distribution of one number or label."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayes_pp.data import label_text
from bayes_pp.errors import (
    NoExactAnswerError,
    SettingError,
    UnknownNameError,
    did_you_mean,
    printable,
    require_probability,
)
from bayes_pp.graph import Array

_SIGN = np.int64(np.iinfo(np.int64).min)


def _each(function: Callable[[Array], Array], x: Any) -> Any:
    try:
        x = np.asarray(x, dtype=float)
    except (TypeError, ValueError):
        raise SettingError(f"this distribution is of numbers, but was given {x!r}") from None
    result, given = np.full(x.shape, np.nan), ~np.isnan(x)
    if given.any():
        with np.errstate(all="ignore"):
            result[given] = function(x[given])
    return result if result.shape else float(result)


def between(low: Array, high: Array) -> Array:
    """The float with as many floats on either side, so that 64 halvings find any number, at any scale."""

    def ordinal(bits: Array) -> Array:
        return np.where(bits < 0, _SIGN - bits, bits)

    first, second = (ordinal(np.array(end, dtype=float).view(np.int64)) for end in (low, high))
    return ordinal((first >> 1) + (second >> 1) + (first & second & 1)).view(float)


class Marginal(ABC):
    """Functions take a number or an array. A moment that does not exist is inf or nan."""

    discrete: bool = False
    labels: tuple[Any, ...] | None = None
    has_pole: bool = False
    """Whether it divides by something that has density at zero. However little, that leaves it no moments."""

    @abstractmethod
    def _cdf(self, x: Array) -> Array: ...
    @abstractmethod
    def _density(self, x: Array) -> Array: ...
    @abstractmethod
    def _find_mean(self) -> float: ...
    @abstractmethod
    def _find_variance(self) -> float:
        """Given a finite mean."""

    @abstractmethod
    def support(self) -> tuple[float, float]: ...
    @abstractmethod
    def _guess(self, q: Array) -> Array: ...

    def _cdf_and_slope(self, x: Array) -> tuple[Array, Array]:
        return self._cdf(x), self._density(x)

    @cached_property
    def _mean(self) -> float:
        with np.errstate(all="ignore"):
            return np.nan if self.has_pole else float(self._find_mean())

    @cached_property
    def _variance(self) -> float:
        with np.errstate(all="ignore"):
            return float(self._find_variance()) if np.isfinite(self._mean) else abs(self._mean)

    def mean(self) -> float:
        return self._mean

    def var(self) -> float:
        return self._variance

    def std(self) -> float:
        return float(np.sqrt(self._variance))

    def median(self) -> Any:
        return self.ppf(0.5)

    def cdf(self, x: Any) -> Any:
        return _each(lambda x: np.clip(self._cdf(x), 0, 1), x)

    def sf(self, x: Any) -> Any:
        """The probability of more than x."""
        return 1 - self.cdf(x)

    def pdf(self, x: Any) -> Any:
        if self.discrete:
            raise SettingError("this distribution is discrete, so it has no density", fix="Use pmf().")
        return _each(self._density, x)

    def pmf(self, x: Any) -> Any:
        if not self.discrete:
            raise SettingError(
                "this distribution is continuous, so no single value has mass", fix="Use pdf() or cdf()."
            )
        return _each(self._density, x)

    def ppf(self, q: Any) -> Any:
        """The least value whose cdf reaches q; at 0 and 1, the ends of the support."""

        def find(q: Array) -> Array:
            if ((q < 0) | (q > 1)).any():
                raise SettingError(f"a probability must be between 0 and 1, not {q[(q < 0) | (q > 1)][0]:g}")
            result, inside = np.where(q == 0, *map(float, self.support())), (q > 0) & (q < 1)
            if inside.any():
                result[inside] = self._quantiles(q[inside])
            return result

        return _each(find, q)

    def interval(self, probability: float = 0.95) -> tuple[Any, Any]:
        """Equal-tailed."""
        require_probability(probability)
        low, high = self.ppf([(1 - probability) / 2, (1 + probability) / 2]).tolist()
        return low, high

    def _quantiles(self, q: Array) -> Array:
        """By Newton's method inside a bracket or, for counts, by doubling and halving."""
        least, most = self.support()
        low, high = np.full(len(q), least - self.discrete, dtype=float), np.full(len(q), most, dtype=float)
        x = np.clip(np.nan_to_num(self._guess(q)), least, most)
        busy = np.arange(len(q))
        for turn in range(1100 if self.discrete else 130):
            at, wanted = x[busy], q[busy]
            cdf, slope = (self._cdf(at) * (1 + 1e-12), at) if self.discrete else self._cdf_and_slope(at)
            low[busy], high[busy] = np.where(cdf < wanted, at, low[busy]), np.where(cdf < wanted, high[busy], at)
            left, right = low[busy], high[busy]
            if self.discrete:
                middle = np.floor(np.clip((left + right) / 2, at - 2.0**turn, at + 2.0**turn))
                done = (middle <= left) | (middle >= right)
                x[busy] = np.where(done, right, middle)
            else:
                newton, middle = at - (cdf - wanted) / slope, between(left, right)
                close = np.abs(cdf - wanted) <= 1e-10 * np.minimum(wanted, 1 - wanted)
                done = close | (middle <= left) | (middle >= right) | ((newton == at) & np.isfinite(slope))
                usable = (newton > left) & (newton < right) & (turn < 12 or turn % 2 == 0)
                x[busy] = np.where(done, at, np.where(usable, newton, middle))
            if not len(busy := busy[~done]):
                break
        return x

    def __repr__(self) -> str:
        try:
            return f"Numerical(mean={self.mean():.6g}, sd={self.std():.6g})"
        except NoExactAnswerError:
            return "Numerical()"


class Table(Marginal):
    """Finitely many values. Text labels are in their own order, and have no mean."""

    discrete = True

    def __init__(self, values: Array, masses: Array, labels: Sequence[Any] | None = None) -> None:
        """With `labels`, the values are positions among them."""
        self.labels = None if labels is None else tuple(labels)
        self._is_text = any(isinstance(label, str) for label in labels or ())
        if labels is not None:
            masses = np.bincount(values.astype(np.intp), masses, len(labels))
            values = np.arange(len(labels)) if self._is_text else np.array(labels)
        self.values, which = np.unique(values.astype(float), return_inverse=True)
        self.masses = np.bincount(which, masses) / masses.sum()

    def _coded(self, x: Any) -> Any:
        if self.labels is None or not (self._is_text or np.asarray(x).dtype.kind in "UO"):
            return x
        codes = {label_text(label): i if self._is_text else label for i, label in enumerate(self.labels)}
        if self._is_text and (
            strangers := sorted(set(map(label_text, np.asarray(x, dtype=object).flat)) - codes.keys())
        ):
            raise UnknownNameError(f"there is no label {strangers[0]}", fix=did_you_mean(strangers[0], codes, "labels"))
        return np.vectorize(lambda label: codes.get(label_text(label), -np.inf), otypes=[float])(
            np.asarray(x, dtype=object)
        )

    def pmf(self, x: Any) -> Any:
        return super().pmf(self._coded(x))

    def cdf(self, x: Any) -> Any:
        return super().cdf(self._coded(x))

    def ppf(self, q: Any) -> Any:
        found = super().ppf(q)
        return np.array(self.labels)[np.asarray(found, dtype=np.intp)] if self._is_text else found

    def _running(self, x: Array) -> Array:
        return np.searchsorted(self.values, x, side="right")

    def _cdf(self, x: Array) -> Array:
        return np.append(0, np.cumsum(self.masses))[self._running(x)]

    def _density(self, x: Array) -> Array:
        place = self._running(x) - 1
        return np.where(self.values[place] == x, self.masses[place], 0)

    def _guess(self, q: Array) -> Array:
        return self.values[np.minimum(np.searchsorted(np.cumsum(self.masses), q * (1 - 1e-12)), len(self.values) - 1)]

    _quantiles = _guess

    def support(self) -> tuple[float, float]:
        possible = self.values[self.masses > 0]
        return float(possible[0]), float(possible[-1])

    def _find_mean(self) -> float:
        return np.nan if self._is_text else float(self.masses @ self.values)

    def _find_variance(self) -> float:
        return float(self.masses @ (self.values - self._mean) ** 2)

    def __repr__(self) -> str:
        names = (
            [f'"{printable(str(each))}"' for each in self.labels or ()]
            if self._is_text
            else [f"{v:.12g}" for v in self.values[:13]]
        )
        shown = [f"{name}: {mass:.6g}" for name, mass in zip(names[:12], self.masses, strict=False)]
        return f"Table({{{', '.join(shown)}{', ...' * (len(self.values) > 12)}}})"
