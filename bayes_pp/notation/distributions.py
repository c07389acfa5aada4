"""The right side of a `~`: which family, in which spelling, with which modifiers."""

from bayes_pp.errors import ModelError, closest, did_you_mean
from bayes_pp.families import FAMILIES, Family, Spelling
from bayes_pp.model.program import CENSORING, Call, Distribution, Expression, ListOf, Name, Number

_BOUNDS = ("lower", "upper")
_MODIFIERS = {
    "unknown": (*_BOUNDS, "size", "ordered"),
    "observe": (*_BOUNDS, *CENSORING, "weights", "levels"),
    "impute": _BOUNDS,
    "component": _BOUNDS,
}
_PLACES = {"unknown": "an unknown", "observe": "an `observe` line"}
# What other languages call our families.
_OTHER_NAMES = {
    "N": "Normal", "Gaussian": "Normal", "dnorm": "Normal", "TruncatedNormal": "Normal", "U": "Uniform",
    "dunif": "Uniform", "Exp": "Exponential", "dexp": "Exponential", "t": "StudentT", "dt": "StudentT",
    "Bin": "Binomial", "dbin": "Binomial",
    "dbern": "Bernoulli", "dpois": "Poisson", "HalfFlat": "Flat", "multi_normal": "MvNormal", "GP": "GaussianProcess",
    "AR": "Autoregression", "GaussianRandomWalk": "RandomWalk", "LKJCorr": "LKJ", "DoubleExponential": "Laplace",
}  # fmt: skip
_OTHER_FUNCTIONS = {
    "sigmoid": "inv_logit", "expit": "inv_logit", "logistic": "inv_logit", "plogis": "inv_logit", "ilogit": "inv_logit",
    "Phi": "inv_probit", "pnorm": "inv_probit", "ifelse": "where", "switch": "where", "std": "sd", "ln": "log",
    "length": "len", "maximum": "max", "minimum": "min", "eye": "identity",
}  # fmt: skip


def _write(family: Family) -> str:
    return f"Write {' or '.join(family.usage)}."


def _family(call: Expression) -> tuple[Call, Family]:
    if isinstance(call, Name) and call.name in FAMILIES:
        raise ModelError(f"{call.name} needs its brackets", call.span, _write(FAMILIES[call.name]))
    if not isinstance(call, Call):
        raise ModelError(
            "a family belongs here, such as Normal(0, sd=1)", call.span, "For a derived value, write = and not ~."
        )
    if call.function not in FAMILIES:
        match = _OTHER_NAMES.get(call.function) or closest(call.function, FAMILIES)
        fix = (
            f"Did you mean {match}? {_write(FAMILIES[match])}" if match else f"The families are: {', '.join(FAMILIES)}."
        )
        raise ModelError(f"there is no family named {call.function}", call.span, fix)
    return call, FAMILIES[call.function]


def _sort_arguments(call: Call, family: Family, place: str) -> tuple[dict[str, Expression], dict[str, Expression]]:
    arguments: dict[str, Expression] = {}
    modifiers: dict[str, Expression] = {}
    names = dict.fromkeys(name for spelling in family.spellings for name in spelling.names)
    positional = family.spellings[0].positional
    for position, (keyword, value) in enumerate(zip(call.keywords, call.operands, strict=True)):
        if keyword is None:
            if position >= len(positional):
                unnamed = len(positional) < len(names)
                problem = "must be named, since books differ on what it means" if unnamed else "is one too many"
                raise ModelError(f"this argument of {family.name} {problem}", value.span, _write(family))
            if any(call.keywords[:position]):
                raise ModelError("an argument without a name follows a named one", value.span, _write(family))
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
            fix = f"Did you mean {match}=? {_write(family)}" if match else _write(family)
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


def unknown_function(call: Call, functions: list[str]) -> ModelError:
    if call.function in FAMILIES:
        return ModelError(
            f"{call.function} is a family, not a value", call.span, "Give it a line of its own, with ~ and not =."
        )
    fix = did_you_mean(_OTHER_FUNCTIONS.get(call.function, call.function), functions, "functions")
    return ModelError(f"there is no function named {call.function}", call.span, fix)
