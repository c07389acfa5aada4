"""Bayesian models written as in a textbook: fast NUTS draws, checked against the exact answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayes_pp.errors import (
    DataError,
    DiagnosticWarning,
    Error,
    ImproperPosteriorError,
    ModelError,
    NoExactAnswerError,
    SamplingError,
    SettingError,
    UnknownNameError,
)

if TYPE_CHECKING:
    from bayes_pp.answer import Exact
    from bayes_pp.api import Model
    from bayes_pp.comparing import check, compare
    from bayes_pp.fit import Fit
    from bayes_pp.storage import load

# Imported when first used, so that `import bayes_pp` and `bayes-pp --help` are instant.
_HOMES = {
    "Model": "api",
    "Exact": "answer",
    "Fit": "fit",
    "check": "comparing",
    "compare": "comparing",
    "load": "storage",
}

__all__ = [
    "DataError", "DiagnosticWarning", "Error", "Exact", "Fit", "ImproperPosteriorError", "Model", "ModelError",
    "NoExactAnswerError", "SamplingError", "SettingError", "UnknownNameError", "check", "compare", "load",
]  # fmt: skip


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext bayes_pp`, which brings the `%%bayes name` cell magic."""
    from bayes_pp.magic import register

    register(shell)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("bayes_pp.testing")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"bayes_pp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
