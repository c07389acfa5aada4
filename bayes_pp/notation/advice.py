"""What a syntax error most likely meant to say."""

import re
from collections.abc import Collection

_LINE_FORMS = "A line is `name ~ Family(...)`, `observe name ~ Family(...)` or `name = expression`."
_CONTINUING = "To continue on the next line, put the expression in brackets."
_KEYWORDS = ("observe", "impute", "and", "or", "not", "true", "false")

# Habits of books and other languages. ‸ marks where reading stopped, and the first pattern that fits is used.
_HABITS = {
    r"^\s*for\b": "There are no loops: a line applies to every row, and `a[group] ~ ...` to every label.",
    r"^[\w\s]+‸\{|^\s*(real|int|vector|matrix|array)\b[^~=]*‸": f"There are no blocks or declarations. {_LINE_FORMS}",
    r"‸//|/‸/|‸/\*|/‸\*|^\s*‸%": "A comment starts with #.",
    r"‸```": "Leave out the fence around the model.",
    r"^\s*‸[-+*/]|‸\\\s*$": _CONTINUING,
    r"\)\s*‸[TI]\s*[(\[]": "Truncate with lower= and upper=, inside the family's brackets.",
    r"^\s*observe\s+\w+‸\[[ijknt]\]": "Leave out the index: a line applies to every row.",
    r"^\s*\w+\[‸\d": "A line defines a whole vector: b ~ Normal(0, sd=1, size=3), or b = [first, second].",
    r"^\s*log‸\((\w+)(\[\w+\])?\)\s*(=|<-)": r"Put the inverse on the right: \1 = exp(...).",
    r"^\s*(logit|probit)‸\((\w+)(\[\w+\])?\)\s*(=|<-)": r"Put the inverse on the right: \2 = inv_\1(...).",
    r"‸(<-|←|:=)": r"Write = in place of \1.",
    r"‸if\b|‸\?": "Write where(condition, then, otherwise).",
    r"‸\.(\w+)\(": r"Write \1(...), with nothing before it.",
    r"‸\.([*/^])": r"Write \1, which works on each element.",
    r"‸\.": "A column whose name has a dot, a space or a sign goes in backticks: `Sepal.Length`.",
    r"‸\$": "Write the column's name alone.",
    r"‸%\*%": "Write a product of matrices with @.",
    r"‸%": "Write a percentage as a fraction, and a remainder as a - b * floor(a / b).",
    r"[\w)]‸'(?![^']*')": "Write transpose(X).",
    r"""‸["'“”„‘’](?!.*["'])""": "Close the label with a second quote on the same line.",
    r"‸`(?!.*`)": "Close the name with a second backtick on the same line.",
    r"‸;": "Put each statement on a line of its own, with no semicolon.",
    r"‸&": "Write `and`.",
    r"[\w)]‸!": "Write a factorial as exp(lgamma(n + 1)).",
    r"‸!": "Write `not`, or `!=` for a comparison.",
    r"[-+*/=(,]\s*‸\|": "Write abs(x).",
    r"‸[·⋅]": "Write a decimal point as . and a product with *.",
    r"‸√": "Write sqrt(x).",
    r"‸[⁻⁰¹²³⁴-⁹]": "Write a power with ^.",
    r"‸=[<>]|<‸>": "The comparisons are < <= > >= == and !=.",
}


def _habit(line: str, column: int) -> str | None:
    marked = f"{line[: column - 1]}‸{line[column - 1 :]}"
    return next((found.expand(fix) for habit, fix in _HABITS.items() if (found := re.search(habit, marked))), None)


def for_character(line: str, column: int) -> str:
    return _habit(line, column) or "Put a column's name in backticks and a label in quotes."


def for_end(expected: Collection[str]) -> str:
    return _LINE_FORMS if "TILDE" in expected else _CONTINUING


def for_token(line: str, column: int, token: str, expected: Collection[str]) -> str:
    """`expected` holds the grammar's names for what could have come instead."""
    if fix := _habit(line, column):
        return fix
    if token in _KEYWORDS and "NAME" in expected:
        return "A name or a value belongs here. A column named like a keyword goes in backticks."
    if "TILDE" in expected and re.match(r"\s*observe\s", line) and token not in ("|", "="):
        return "What is observed is one name. Define it on a line of its own, such as log_y = log(y) or later = y[1:]."
    if token == "|":
        return "Write `or`. Conditions are not written: a line depends on the names it uses."
    if "TILDE" in expected or "OBSERVE" in expected:
        return _LINE_FORMS
    if token == "=":
        return "Write == to compare."
    if "TIMES" in expected and re.match(r"[\w(`.]", token):
        return "An operator or a comma is missing before it. A product needs *, and a name with spaces needs backticks."
    return "A name or a value belongs here." if "NAME" in expected else "Check the brackets and commas before it."
