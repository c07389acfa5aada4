"""The `bayes-pp` command. Nothing heavy is imported until the arguments have been read."""

import argparse
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from bayes_pp.errors import DataError, DiagnosticWarning, Error, SamplingError

GOOD, DOUBTFUL, BAD_INPUT = 0, 1, 2
_INTERRUPTED = 130


class _Command(argparse.ArgumentParser):
    """Lets options stand between MODEL and DATA."""

    _is_parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._is_parsing:  # in older Pythons, parsing intermixed arguments comes back here
            return super().parse_known_args(args, namespace)
        self._is_parsing = True
        return self.parse_known_intermixed_args(args, namespace)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayes-pp",
        description="Bayesian models written as in a textbook: fast NUTS draws, checked against the exact answer.",
        epilog="Exit status: 0 good, 1 bad diagnostics or a check that did not pass, 2 bad input.",
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", parser_class=_Command)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    check = command("check", "the exact answer beside NUTS, and the verdict")
    fit = command("fit", "summary and diagnostics")
    exact = command("exact", "posterior, evidence, predictive and update table, without sampling")
    predict = command("predict", "predictions for new rows, from a saved fit")
    examples = command("examples", "copy the example models and their data into a folder")
    examples.add_argument("folder", metavar="FOLDER", nargs="?", default="models", help="by default, models")

    predict.add_argument("fit", metavar="FIT", help="a file written by fit --out")
    for each in (check, fit, exact):
        each.add_argument("model", metavar="MODEL", help="a .bpp file")
    for each in (check, fit, exact, predict):
        data = "NEW_DATA" if each is predict else "DATA"
        each.add_argument("data", metavar=data, nargs="?", help="a CSV, TSV, JSON, Parquet or xlsx file")
        each.add_argument(
            "--set", metavar="NAME=VALUE", action="append", default=[], help="one value, or a list such as y=1,0,1"
        )
        each.add_argument("--json", action="store_true", help="print JSON, unrounded, and nothing else")
    for each in (check, fit, exact):
        each.add_argument("--plot", metavar="FILE", help="draw a picture: .png, .svg or .pdf")
    for each in (check, fit, predict):
        each.add_argument("--seed", type=int, help="one seed gives one result")
    for each in (check, fit):
        each.add_argument("--out", metavar="FIT", help="save the fit as netCDF")
        each.add_argument("--draws", type=int, help="in each chain; by default 1,000, and more if they are needed")
        each.add_argument("--tune", type=int, help="tuning steps in each chain")
        each.add_argument("--chains", type=int, default=4, help="by default 4")
        each.add_argument("--cores", type=int, help="by default, all")
        each.add_argument("--target-accept", type=float, help="nearer 1 for smaller steps")
        each.add_argument("--plain", action="store_true", help="sample the model as written, with no rewrite or rescue")
    predict.add_argument("--names", metavar="NAME", nargs="+", help="what to predict; by default, what is observed")
    predict.add_argument("--rows", type=int, help="how many rows, for a model that needs no new data")
    predict.add_argument("--probability", type=float, default=0.95, help="held by each interval; by default 0.95")
    predict.add_argument("--out", metavar="CSV", help="also write the table to this file")
    return parser


def say(text: str) -> None:
    """Print. If nobody is reading any more, files are still written, and the exit status is still the verdict."""
    try:
        print(text, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise DataError(f"cannot write the output: {error.strerror}") from None


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal may lack Greek letters
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.version:
        from importlib.metadata import version

        print(version("bayes_pp"))
        return GOOD
    if options.command is None:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        from bayes_pp.cli import commands

        # The verdict is printed first anyway.
        with warnings.catch_warnings(action="ignore", category=DiagnosticWarning):
            return GOOD if getattr(commands, options.command)(options) else DOUBTFUL
    except Error as error:
        print(f"bayes-pp: {error}", file=sys.stderr)
        return DOUBTFUL if isinstance(error, SamplingError) else BAD_INPUT
    except MemoryError:
        print("bayes-pp: there is not enough memory. Try fewer draws, or fewer rows.", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("bayes-pp: interrupted", file=sys.stderr)
        return _INTERRUPTED


def run() -> None:
    """`main` as a whole process."""
    # Importing PyMC makes a million objects that never die; searching them for garbage is a tenth of a small fit.
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    sys.exit(status)
