"""The distribution of a new observation that is a vector."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_pp import graph as g
from bayes_pp.errors import DataError, SettingError, UnknownNameError, did_you_mean, printable
from bayes_pp.exact.inference import Inference
from bayes_pp.exact.marginals import Marginal
from bayes_pp.graph import Array
from bayes_pp.model.bound import Variable
from bayes_pp.model.values import element_names


class Joint(Mapping[str, Marginal]):
    """Maps names such as "y[0]" to the elements' marginals; `pdf` and `pmf` take whole vectors."""

    labels = None

    def __init__(self, name: str, variable: Variable, inference: Inference) -> None:
        self._variable, self._inference = variable, inference
        self._positions = {key: i for i, key in enumerate(element_names(name, variable.dims[1:]))}
        self.discrete = variable.law.discrete

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, key: str) -> Marginal:
        if key not in self._positions:
            raise UnknownNameError(f"there is nothing called {key} here", fix=did_you_mean(str(key), self, "names"))
        return self._inference.drawn(self._variable, self._positions[key])

    def mean(self) -> Array:
        return np.reshape([each.mean() for each in self.values()], self._variable.shape[1:])

    def var(self) -> Array:
        return np.reshape([each.var() for each in self.values()], self._variable.shape[1:])

    def std(self) -> Array:
        return np.sqrt(self.var())

    def pdf(self, x: Any) -> Any:
        """As the ratio of the evidence with the vector to that without it."""
        self._inference.require_proper(self._variable.law.unknowns)
        x, shape = np.asarray(x, dtype=float), self._variable.shape[1:]
        if x.shape[-len(shape) :] != shape:
            raise SettingError(f"one value has shape {shape}, but this has shape {x.shape}")
        logs = np.reshape([self._log_evidence(each) for each in x.reshape(-1, *shape)], x.shape[: -len(shape)])
        return np.exp(logs - self._inference.solution.log_evidence)[()]

    pmf = pdf

    def _log_evidence(self, value: Array) -> float:
        variable, inference = self._variable, self._inference
        if not variable.law.family.values.holds(value).all():
            return -np.inf
        others = {name: each for name, each in inference.variables.items() if name != variable.name}
        factor = replace(variable.prior[0], value=g.data(value[None]))
        try:
            return Inference(others, (*inference.likelihood, factor)).solution.log_evidence
        except DataError:
            return -np.inf

    def __repr__(self) -> str:
        return f"<joint distribution of {printable(', '.join(self))}>"
