"""The model as users hold it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bayes_pp import limits
from bayes_pp.data import read
from bayes_pp.errors import Error, ModelError
from bayes_pp.files import path_of
from bayes_pp.interrupts import safely_interrupted
from bayes_pp.mcmc.settings import Settings, cores_of, seed_of, whole
from bayes_pp.model.binding import bind, check_without_data
from bayes_pp.model.bound import BoundModel
from bayes_pp.model.program import Program
from bayes_pp.notation import read_program

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import xarray as xr

    from bayes_pp.answer import Exact
    from bayes_pp.checks.calibration import Calibration
    from bayes_pp.fit import Fit


@dataclass(frozen=True)
class Model:
    """A model in the notation, checked as far as it can be without data.

    Wherever a method takes data, they are a mapping, a DataFrame or a file's path.
    """

    text: str
    _program: Program = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_program", read_program(self.text))
        check_without_data(self._program)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.text,)

    def __str__(self) -> str:
        from bayes_pp.report.mathematics import model_text

        return model_text(self._program)

    def _repr_latex_(self) -> str:
        from bayes_pp.report.mathematics import model_latex

        return model_latex(self._program)

    @staticmethod
    def from_file(path: str | os.PathLike[str]) -> Model:
        """From a UTF-8 text file."""
        try:
            with path_of(path).open(encoding="utf-8-sig") as file:
                return Model(file.read(limits.MODEL_CHARACTERS + 1))
        except UnicodeDecodeError:
            raise ModelError(f"{os.fspath(path)} is not UTF-8 text", fix="Save it with the encoding UTF-8.") from None
        except OSError as error:
            raise ModelError(f"cannot read {os.fspath(path)}: {error.strerror}") from None

    def _bind(self, data: Any, need_observations: bool = True) -> BoundModel:
        return bind(self._program, read(data, self._program.data_names), need_observations=need_observations)

    @safely_interrupted()
    def fit(
        self,
        data: Any = None,
        *,
        seed: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        target_accept: float | None = None,
        progress: bool | None = None,
        plain: bool = False,
    ) -> Fit:
        """Draw the posterior with NUTS, and judge the draws.

        Without `draws`, each chain takes 1,000, and more or smaller steps if the diagnostics call for them.
        `plain` samples the model as written, with no rewrite or rescue. One seed gives one result, whatever `cores` is.
        """
        from bayes_pp.fit import Fit

        settings = Settings.checked(seed, chains, draws, tune, target_accept, plain)
        return Fit._drawn(self, self._bind(data), settings, cores_of(cores), progress)._warned()

    @safely_interrupted()
    def exact(self, data: Any = None) -> Exact:
        """The posterior without sampling: by enumeration, a conjugate update or quadrature, whichever applies."""
        from bayes_pp.answer import exact_answer

        return exact_answer(self, data)

    @safely_interrupted()
    def to_pymc(self, data: Any = None) -> Any:
        """An ordinary `pymc.Model`, as written, with coords and dims."""
        from bayes_pp.mcmc.pymc_model import to_pymc

        return to_pymc(self._bind(data))

    @safely_interrupted()
    def prior_predictive(self, data: Any = None, *, draws: int = 4000, seed: int | None = None) -> xr.Dataset:
        """Every unknown and observed name, drawn from the prior, as one chain. The data need no observations."""
        from bayes_pp.posterior.predicting import from_prior
        from bayes_pp.posterior.trees import predictions

        bound = self._bind(data, need_observations=False)
        return predictions(from_prior(bound, whole("draws", draws, 1, limits.DRAWS), seed_of(seed)), bound)

    @safely_interrupted()
    def fit_many(
        self,
        datasets: Iterable[Any] | Mapping[Any, Any],
        *,
        executor: Executor | None = None,
        seed: int | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        target_accept: float | None = None,
        progress: bool | None = None,
        plain: bool = False,
    ) -> list[Fit | Error] | dict[Any, Fit | Error]:
        """A fit for each dataset, in a list or under the same keys. One that fails leaves its error in its place."""
        from bayes_pp.studies import fit_many

        settings = Settings.checked(seed, chains, draws, tune, target_accept, plain)
        return fit_many(self, datasets, settings, executor, progress)

    @safely_interrupted()
    def calibrate(
        self,
        data: Any = None,
        *,
        rounds: int = 200,
        executor: Executor | None = None,
        sampler: Callable[[dict[str, Any], int], Any] | None = None,
        seed: int | None = None,
        progress: bool | None = None,
        plain: bool = False,
    ) -> Calibration:
        """Simulation-based calibration, on observations simulated in the shape of these data.

        `sampler` tests another sampler than ours. It is given each round's observations by name, and a seed, and
        returns draws as `bp.check` takes them.
        """
        from bayes_pp.studies import calibrate

        settings, rounds = Settings.checked(seed, plain=plain), whole("rounds", rounds, 1, 100_000)
        return calibrate(self, self._bind(data, need_observations=False), rounds, settings, sampler, executor, progress)
