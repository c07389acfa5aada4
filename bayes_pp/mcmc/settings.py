"""What a fit is asked for, checked before any work: nutpie accepts nonsense, or panics on it."""

import secrets
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from bayes_pp import limits
from bayes_pp.errors import SettingError
from bayes_pp.graph.threads import available_cores


def whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise SettingError(f"{name}= must be a whole number from {least:,} to {most:,}, but is {value!r}")
    return int(value)


def seed_of(seed: Any) -> int:
    """The given seed or, so that it can be recorded, a new one."""
    return secrets.randbelow(2**32) if seed is None else whole("seed", seed, 0, 2**63 - 1)


def cores_of(cores: Any = None) -> int:
    return available_cores() if cores is None else whole("cores", cores, 1, 4096)


@dataclass(frozen=True)
class Settings:
    """None leaves a choice to us."""

    seed: int
    chains: int = 4
    draws: int | None = None
    tune: int | None = None
    target_accept: float | None = None
    plain: bool = False

    @staticmethod
    def checked(
        seed: Any = None,
        chains: Any = 4,
        draws: Any = None,
        tune: Any = None,
        target_accept: Any = None,
        plain: Any = False,
    ) -> "Settings":
        if target_accept is not None and not (isinstance(target_accept, Real) and 0 < float(target_accept) < 1):
            raise SettingError(f"target_accept= must be above 0 and below 1, but is {target_accept!r}")
        if plain not in (True, False):
            raise SettingError(f"plain= must be True or False, but is {plain!r}")
        return Settings(
            seed_of(seed),
            whole("chains", chains, 1, limits.CHAINS),
            None if draws is None else whole("draws", draws, 1, limits.DRAWS),
            None if tune is None else whole("tune", tune, 1, limits.DRAWS),
            None if target_accept is None else float(target_accept),
            bool(plain),
        )
