"""The `%%bayes name` cell magic."""

from keyword import iskeyword
from typing import Any

from IPython.core.error import UsageError

from bayes_pp.api import Model
from bayes_pp.errors import Error


def register(shell: Any) -> None:
    def bayes(line: str, cell: str) -> Model:
        """Define a model: `%%bayes name`, with its text in the rest of the cell. Without a name it is `model`."""
        name = line.partition("#")[0].strip() or "model"
        if not name.isidentifier() or iskeyword(name):
            raise UsageError(f"%%bayes takes one Python name for the model, such as %%bayes coin, but got {name!r}")
        try:
            model = Model(cell)
        except Error as error:
            raise _without_traceback(error) from None
        shell.user_ns[name] = model
        return model

    shell.register_magic_function(bayes, "cell")


def _without_traceback(error: Error) -> Error:
    """The fault is in the cell, which the message quotes; our own frames would only bury it."""
    error._render_traceback_ = lambda: [f"{type(error).__name__}: {error}"]  # type: ignore[attr-defined]
    return error
