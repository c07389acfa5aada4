"""What each command does. Each returns whether its result can be trusted."""

from __future__ import annotations

import io
from argparse import Namespace
from contextlib import suppress
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_pp.api import Model
from bayes_pp.cli import documents, say
from bayes_pp.cli.inputs import check_outputs, data_of
from bayes_pp.data import Data
from bayes_pp.errors import DataError, Error, printable
from bayes_pp.files import path_of, write_whole
from bayes_pp.mcmc.settings import seed_of
from bayes_pp.report.sheet import Headline, Sheet, bullets, columns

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
    say(documents.as_json(documents.of_fit(result)) if options.json else str(result))
    _write(result, options)
    return result.diagnostics.ok


def check(options: Namespace) -> bool:
    result = _fitted(*_inputs(options), options)
    verdict = result.check()
    if options.json:
        document = documents.of_check(verdict) | documents.of_fit(result) | {"exact": None}
        if verdict.comparisons:
            document["exact"] = documents.of_exact(result._exact)
        say(documents.as_json(document))
    else:
        say(f"{verdict}\n\n{result}")
    _write(result, options)
    return verdict.verdict == "pass"


def exact(options: Namespace) -> bool:
    model, data = _inputs(options)
    result = model.exact(data)
    if options.json:
        say(documents.as_json(documents.of_exact(result)))
    else:
        parts = [str(result)]
        with suppress(Error):  # only small models have one
            parts.append(str(result.table()))
        say("\n\n".join(parts))
    _write(result, options)
    return True


def predict(options: Namespace) -> bool:
    from bayes_pp.posterior import predicting
    from bayes_pp.posterior.summary import summarise_predictions
    from bayes_pp.storage import load

    check_outputs(options)
    result = load(options.fit)
    new = data_of(options, result._bound.program.data_names) if options.data is not None or options.set else None
    request, seed = result._request(new, options.names, options.rows), seed_of(options.seed)
    table = summarise_predictions(predicting.in_parts(result._draws, *request, seed), options.probability)
    notes, problems = predicting.notes_on(result._bound, *request), result.diagnostics.problems
    if options.json:
        document = {"predictions": table.to_dict("index"), "problems": problems, "notes": notes, "seed": seed}
        say(documents.as_json(document))
    else:
        doubt = Headline("Do not trust these predictions: the fit has problems.") if problems else None
        cells = {str(name): [None if isnan(cell) else cell for cell in table[name].tolist()] for name in table}
        say(Sheet(doubt, bullets(problems), columns({"": table.index.tolist(), **cells}), bullets(notes)).text())
    if options.out:
        write_whole(options.out, table.to_csv(index_label="name").encode())
    return not problems


def examples(options: Namespace) -> bool:
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout has them beside it.
    source = package / "examples" if (package / "examples").is_dir() else package.parent / "models"
    folder, files = path_of(options.folder), sorted(path for path in source.iterdir() if path.is_file())
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"cannot make the folder {folder}: {error.strerror}") from None
    new = [path for path in files if not (folder / path.name).exists()]
    for path in new:
        write_whole(folder / path.name, path.read_bytes())
    say(f"Copied {len(new)} files to {printable(str(folder))}; {len(files) - len(new)} were there and are untouched.")
    return True
