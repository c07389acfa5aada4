"""Posterior draws as one table, with a column for each row of the summary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import UnknownNameError, did_you_mean
from bayes_pp.graph import Array
from bayes_pp.model.bound import BoundModel, label_values
from bayes_pp.model.forward import require_room
from bayes_pp.model.values import element_names, label_numbers


class Layout:
    """A labelled unknown has a row for each label, such as "H = A", and its codes after all the summary's rows."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        self.names: list[str] = []
        self.numbers: dict[str, slice] = {}
        self.shares: dict[str, slice] = {}
        self.places: dict[str, slice] = {}
        discrete, derived = [], []
        for name, value in bound.reported.items():
            elements, before = element_names(name, value.dims), len(self.names)
            if value.labels is None or label_numbers(value.labels):
                (self.places if value.labels is None else self.numbers)[name] = self._add(elements)
            if value.labels is not None:
                self.shares[name] = self._add(
                    [f"{element} = {label}" for element in elements for label in value.labels]
                )
            variable = bound.unknowns.get(name)
            discrete += [all(bound.unknowns[n].law.discrete for n in value.node.unknowns)] * (len(self.names) - before)
            # The diagonal of a correlation matrix never moves.
            derived += [variable is None or variable.law.family.name == "LKJ"] * (len(self.names) - before)
        self.discrete, self.derived = np.array(discrete, dtype=bool), np.array(derived, dtype=bool)
        self.width = len(self.names)
        for name in self.shares:
            self.places[name] = slice(self.width, self.width + bound.reported[name].node.size)
            self.width = self.places[name].stop

    @property
    def share_rows(self) -> set[int]:
        """Those that give the probability of a label."""
        return {row for place in self.shares.values() for row in range(place.start, place.stop)}

    def _add(self, names: list[str]) -> slice:
        self.names += names
        return slice(len(self.names) - len(names), len(self.names))

    def empty(self, chains: int, draws: int) -> Array:
        require_room("the draws", chains * draws * self.width)
        return np.empty((chains, draws, self.width))

    def fill(self, rows: Array, values: Mapping[str, Array]) -> None:
        """From the values of the unknowns, each with an axis for these rows in front."""
        derived = self.bound.derived
        computed = g.evaluate_draws([value.node for value in derived.values()], values, len(rows)) if derived else []
        everything = {**values, **dict(zip(derived, computed, strict=True))}
        for name, place in self.places.items():
            rows[:, place] = everything[name].reshape(len(rows), -1)
        for name, place in self.shares.items():
            labels, codes = self.bound.reported[name].labels or (), rows[:, self.places[name]].astype(np.intp)
            rows[:, place] = (codes[..., None] == np.arange(len(labels))).reshape(len(rows), -1)
            if name in self.numbers:
                rows[:, self.numbers[name]] = np.array(label_numbers(labels))[codes]


@dataclass(frozen=True, eq=False)
class Draws:
    layout: Layout
    table: Array
    """By chain, draw and column."""

    @staticmethod
    def of(bound: BoundModel, values: Mapping[str, Array]) -> Draws:
        """From each unknown's values by chain and draw."""
        layout = Layout(bound)
        table = layout.empty(*values[next(iter(bound.unknowns))].shape[:2])
        for chain, rows in enumerate(table):
            layout.fill(rows, {name: np.asarray(values[name][chain], dtype=float) for name in bound.unknowns})
        return Draws(layout, table)

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], self.table.shape[1]

    @property
    def count(self) -> int:
        return self.table.shape[0] * self.table.shape[1]

    @property
    def rows(self) -> Array:
        """By row of the summary, chain and draw."""
        return np.moveaxis(self.table[:, :, : len(self.layout.names)], 2, 0)

    def __getitem__(self, name: str) -> Array:
        """By chain, draw and the value's own axes; labels as codes."""
        return self.table[:, :, self.layout.places[name]].reshape(
            *self.shape, *self.layout.bound.reported[name].node.shape
        )

    @cached_property
    def pooled(self) -> dict[str, Array]:
        """The unknowns, with all chains along one axis."""
        return {name: self[name].reshape(self.count, *v.shape) for name, v in self.layout.bound.unknowns.items()}

    @cached_property
    def _columns(self) -> dict[str, tuple[int, tuple[str, ...] | None]]:
        columns: dict[str, tuple[int, tuple[str, ...] | None]] = {
            name: (i, None) for i, name in enumerate(self.layout.names)
        }
        for name in self.layout.shares:
            value = self.layout.bound.reported[name]
            for i, element in enumerate(element_names(name, value.dims)):
                columns[element] = self.layout.places[name].start + i, value.labels
        return columns

    def decoded(self, key: str) -> Array:
        """One element, or a whole vector, as users know it: labels as labels and counts as integers."""
        if key in self._columns:
            column, labels = self._columns[key]
            values, whole = self.table[:, :, column], column < len(self.layout.names) and self.layout.discrete[column]
        elif key in self.layout.places:
            values, labels = self[key], self.layout.bound.reported[key].labels
            whole = key in self.layout.bound.unknowns and self.layout.bound.unknowns[key].law.discrete
        else:
            raise UnknownNameError(
                f"there is nothing called {key} in the posterior", fix=did_you_mean(str(key), self._columns, "names")
            )
        if labels is not None:
            return np.array(label_values(labels))[values.astype(np.intp)]
        return values.astype(np.int64) if whole and (values == np.round(values)).all() else values.copy()
