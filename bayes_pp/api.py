"""The model as users hold it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bayes_pp.data import read
from bayes_pp.model.binding import bind, check_without_data
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.program import Program
from bayes_pp.notation import read_program

if TYPE_CHECKING:
    from bayes_pp.answer import Exact


@dataclass(frozen=True)
class Model:
    text: str
    _program: Program = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_program", read_program(self.text))
        check_without_data(self._program)

    def _bind(self, data: Any, need_observations: bool = True) -> BoundModel:
        return bind(self._program, read(data, self._program.data_names), need_observations=need_observations)

    def exact(self, data: Any = None) -> Exact:
        from bayes_pp.answer import exact_answer

        return exact_answer(self, data)
