"""What each command does. Each returns whether its result can be trusted."""

from __future__ import annotations

import io
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_pp.api import Model
from bayes_pp.cli import documents
from bayes_pp.cli.inputs import check_outputs, data_of
from bayes_pp.data import Data
from bayes_pp.errors import DataError, Error, ImproperPosteriorError, NoExactAnswerError, printable
from bayes_pp.files import write_whole

if TYPE_CHECKING:
    from bayes_pp.answer import Exact
    from bayes_pp.fit import Fit


def _inputs(options: Namespace) -> tuple[Model, Data]:
    check_outputs(options)
    model = Model.from_file(options.model)
    return model, data_of(options, model._program.data_names)


def _fitted(model: Model, data: Data, options: Namespace) -> Fit:
    keys = ("seed", "draws", "tune", "chains", "cores", "target_accept", "plain")
    return model.fit(data, **{key: getattr(options, key) for key in keys})


def _write(result: Fit | Exact, options: Namespace) -> None:
    if getattr(options, "out", None):
        result.save(options.out)  # type: ignore[union-attr]
    if options.plot:
        picture = io.BytesIO()
        result.plot().savefig(picture, format=Path(options.plot).suffix[1:].lower(), dpi=150)
        write_whole(options.plot, picture.getbuffer())


def fit(options: Namespace) -> bool:
    result = _fitted(*_inputs(options), options)
    try:
        print(documents.as_json(documents.of_fit(result)) if options.json else result)
    finally:
        _write(result, options)  # even if nobody is reading the output any more
    return result.diagnostics.ok


def check(options: Namespace) -> bool:
    result = _fitted(*_inputs(options), options)
    verdict = result.check()
    try:
        if options.json:
            document = documents.of_check(verdict) | documents.of_fit(result)
            with suppress(NoExactAnswerError, ImproperPosteriorError):
                document["exact"] = documents.of_exact(result._exact)
            print(documents.as_json(document))
        else:
            print(verdict, result, sep="\n\n")
    finally:
        _write(result, options)
    return verdict.verdict == "pass"


def exact(options: Namespace) -> bool:
    model, data = _inputs(options)
    result = model.exact(data)
    if options.json:
        print(documents.as_json(documents.of_exact(result)))
    else:
        print(result)
        with suppress(Error):  # only small models have one
            print(f"\n{result.table()}")
    _write(result, options)
    return True


def predict(options: Namespace) -> bool:
    from bayes_pp.posterior.summary import summarise_predictions
    from bayes_pp.storage import load

    check_outputs(options)
    result = load(options.fit)
    new = data_of(options, result._bound.program.data_names) if options.data or options.set else None
    table = summarise_predictions(
        result._predicted(new, options.names, options.rows, options.seed), options.probability
    )
    if options.out:
        write_whole(options.out, table.to_csv(index_label="name").encode())
    problems = result.diagnostics.problems
    if options.json:
        print(documents.as_json({"problems": problems, "predictions": table.to_dict("index")}))
    else:
        warning = ["Do not trust these predictions: the fit has problems.", *problems, ""] if problems else []
        print(*warning, table.rename(index=printable).to_string(float_format="{:.4g}".format, na_rep=""), sep="\n")
    return not problems


def examples(options: Namespace) -> bool:
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout has them beside it.
    source = package / "examples" if (package / "examples").is_dir() else package.parent / "models"
    folder, files = Path(options.folder), sorted(path for path in source.iterdir() if path.is_file())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"cannot make the folder {folder}: {error.strerror}") from None
    new = [path for path in files if not (folder / path.name).exists()]
    for path in new:
        write_whole(folder / path.name, path.read_bytes())
    print(f"Copied {len(new)} files to {printable(str(folder))}; {len(files) - len(new)} were there and are untouched.")
    return True
