"""The right side of a `~`: which family, in which spelling, with which modifiers."""

import re
from collections.abc import Collection

from bayes_pp.errors import ModelError, Span, closest, did_you_mean
from bayes_pp.families import FAMILIES, Family, Spelling
from bayes_pp.model.program import CENSORING, Call, Chain, Distribution, Expression, Index, ListOf, Name, Number

_BOUNDS = ("lower", "upper")
_MODIFIERS = {
    "unknown": (*_BOUNDS, "size", "ordered"),
    "observe": (*_BOUNDS, *CENSORING, "weights", "levels"),
    "impute": _BOUNDS,
    "component": _BOUNDS,
}
_PLACES = {"unknown": "an unknown", "observe": "an `observe` line"}
# What books and other languages call our families, in lower case and without underscores or hyphens.
_OTHER_NAMES = {
    "Normal": "n gaussian dnorm truncatednormal", "StudentT": "t dt", "Laplace": "doubleexponential ddexp",
    "Flat": "halfflat", "HalfStudentT": "halft", "LogNormal": "dlnorm", "Exponential": "exp dexp", "Gamma": "ga",
    "InverseGamma": "ig", "ScaledInverseChiSquared": "invchisquare invchisq invchi2", "Weibull": "dweib",
    "Wald": "inversegaussian invgaussian", "Pareto": "dpar", "Uniform": "u dunif", "Beta": "be",
    "Bernoulli": "bern dbern", "Binomial": "bin dbin", "Poisson": "po dpois", "NegativeBinomial": "nb negbin dnegbin",
    "Categorical": "dcat", "Dirichlet": "dir ddirch", "Multinomial": "dmulti", "LKJ": "lkjcorr", "Wishart": "dwish",
    "MvNormal": "mvn multinormal multivariatenormal", "RandomWalk": "gaussianrandomwalk", "Autoregression": "ar",
    "GaussianProcess": "gp",
}  # fmt: skip
_KNOWN_AS = {other: name for name in FAMILIES for other in (name.lower(), *_OTHER_NAMES.get(name, "").split())}
_OTHER_FUNCTIONS = {
    "inv": "inverse", "solve": "inverse",
    "sigmoid": "inv_logit", "expit": "inv_logit", "logistic": "inv_logit", "plogis": "inv_logit", "ilogit": "inv_logit",
    "Phi": "inv_probit", "phi": "inv_probit", "pnorm": "inv_probit", "ifelse": "where", "switch": "where", "std": "sd",
    "ln": "log", "length": "len", "maximum": "max", "minimum": "min", "eye": "identity", "t": "transpose",
}  # fmt: skip
# Functions that are written some other way; the nearest name would often be a different function.
_FORMULAS = {
    "pow": "x^y", "square": "x^2", "c": "a list, [1, 2]", "step": "(x >= 0)", "inprod": "x @ y", "dot": "x @ y",
    "gamma": "exp(lgamma(x))", "log2": "log(x) / log(2)", "sinh": "(exp(x) - exp(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2", "probit": "its inverse, inv_probit, on the other side",
}  # fmt: skip
_OTHER_ARGUMENTS = {"observed": "Start the line with `observe`.", "shape": "For several copies, write size=."}


def _write(family: Family) -> str:
    return f"Write {' or '.join(family.usage)}."


def _unknown_family(name: str, span: Span) -> ModelError:
    key = re.sub("[_-]", "", name.lower())
    if key not in _KNOWN_AS and (link := re.fullmatch("(logit|log)(.+)", key)) and link[2] in _KNOWN_AS:
        fix = f"Give its {link[1]} a line of its own, with the family {_KNOWN_AS[link[2]]}."
    elif match := _KNOWN_AS.get(key) or closest(name, FAMILIES):
        fix = f"Did you mean {match}? {_write(FAMILIES[match])}"
    else:
        fix = f"The families are: {', '.join(FAMILIES)}."
    return ModelError(f"there is no family named {name}", span, fix)


def _family(right: Expression) -> tuple[Call, Family]:
    match right:
        case Call(function=name) if name in FAMILIES:
            return right, FAMILIES[name]
        case Call(function=name):
            raise _unknown_family(name, right.span)
        case Name(name=name) | Index(operands=[Name(name=name), *_]) if name in FAMILIES:
            raise ModelError(f"{name} needs round brackets", right.span, _write(FAMILIES[name]))
        case Chain(operators=["-"], operands=[Name(name=first), Call(function=second)]) if first.istitle():
            raise _unknown_family(f"{first}-{second}", right.span)
    fix = "For a derived value, write = and not ~."
    raise ModelError("a family belongs here, such as Normal(0, sd=1)", right.span, fix)


def _sort_arguments(call: Call, family: Family, place: str) -> tuple[dict[str, Expression], dict[str, Expression]]:
    arguments: dict[str, Expression] = {}
    modifiers: dict[str, Expression] = {}
    names = dict.fromkeys(name for spelling in family.spellings for name in spelling.names)
    positional = family.spellings[0].positional
    for position, (keyword, value) in enumerate(zip(call.keywords, call.operands, strict=True)):
        if keyword is None:
            if any(call.keywords[:position]):
                raise ModelError("an argument without a name follows a named one", value.span, _write(family))
            if position >= len(positional):
                unnamed = position < len(family.parameters)
                problem = "must be named, since books differ on what it means" if unnamed else "is one too many"
                raise ModelError(f"this argument of {family.name} {problem}", value.span, _write(family))
            arguments[positional[position]] = value
            continue
        name = dict(family.aliases).get(keyword.name, keyword.name)
        if name in names and name not in arguments:
            arguments[name] = value
        elif name in _MODIFIERS[place] and name not in modifiers:
            modifiers[name] = value
        elif name in arguments or name in modifiers:
            raise ModelError(f"{name} is given twice", keyword.span)
        elif home := next((home for home in _PLACES if name in _MODIFIERS[home]), None):
            raise ModelError(f"{name}= belongs on the outermost family of {_PLACES[home]}", keyword.span)
        else:
            match = closest(name, [*names, *_MODIFIERS[place]])
            hint = f"Did you mean {match}=?" if match else _OTHER_ARGUMENTS.get(name)
            fix = f"{hint} {_write(family)}" if hint else _write(family)
            raise ModelError(f"{family.name} has no argument named {name}", keyword.span, fix)
    return arguments, modifiers


def _spelling(call: Call, family: Family, given: list[str]) -> Spelling:
    fitting = [spelling for spelling in family.spellings if set(given) <= set(spelling.names)]
    if not fitting:
        clashing = [name for name in given if any(name not in spelling.names for spelling in family.spellings)]
        raise ModelError(f"{family.name} cannot take {' together with '.join(clashing)}", call.span, _write(family))
    lacking = [[name for name in s.names if name not in given and name not in s.defaults] for s in fitting]
    if [] not in lacking:
        fewest = min(map(len, lacking))
        choices = dict.fromkeys(" and ".join(names) for names in lacking if len(names) == fewest)
        raise ModelError(f"{family.name} needs {', or '.join(choices)}", call.span, _write(family))
    return fitting[lacking.index([])]


def distribution(right: Expression, place: str) -> Distribution:
    """`place` is the kind of statement, or "component" inside a mixture."""
    call, family = _family(right)
    given, modifiers = _sort_arguments(call, family, place)
    spelling = _spelling(call, family, list(given))
    arguments = {name: given[name] for name in spelling.names if name in given}
    if (ordered := modifiers.get("ordered")) is not None:
        if not isinstance(ordered, Number) or ordered.value not in (0, 1):
            raise ModelError("ordered= is true or false", ordered.span)
        if not ordered.value:
            del modifiers["ordered"]
    components: tuple[Distribution, ...] = ()
    if family.name == "Mixture":
        listed = arguments.pop("components")
        if not isinstance(listed, ListOf):
            raise ModelError(
                "a mixture's components are a list", listed.span, "Write [Normal(0, sd=1), Normal(5, sd=1)]."
            )
        components = tuple(distribution(item, "component") for item in listed.operands)
    return Distribution(call.span, family, spelling, arguments, modifiers, components)


def unknown_function(call: Call, functions: list[str], defined: Collection[str]) -> ModelError:
    if call.function in FAMILIES:
        return ModelError(
            f"{call.function} is a family, not a value", call.span, "Give it a line of its own, with ~ and not =."
        )
    if call.function in defined:
        fix = f"A product needs *, and an index square brackets: {call.function} * (...) or {call.function}[...]."
    elif call.function in _FORMULAS:
        fix = f"Write {_FORMULAS[call.function]}."
    else:
        fix = did_you_mean(_OTHER_FUNCTIONS.get(call.function, call.function), functions, "functions")
    return ModelError(f"there is no function named {call.function}", call.span, fix)
