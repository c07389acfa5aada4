"""A closed form mixed over one of its parameters' unknowns, where that is a closed form again."""

from dataclasses import replace

from bayes_pp import graph as g
from bayes_pp.exact import forms
from bayes_pp.exact.conditional import Part, call
from bayes_pp.exact.expansion import affine, expand, monomial
from bayes_pp.graph import Node
from bayes_pp.graph.ranges import Known, power

_STUDENT = {forms.NORMAL: forms.STUDENT_T, forms.LOG_NORMAL: forms.LOG_STUDENT_T}


def compound(part: Part, name: str, law: Part, known: Known) -> Part | None:
    """`part`, once the single number `name` has been drawn from `law`. None if there is no rule."""
    if law.truncated:
        return None
    if name in part.weight.unknowns:
        line = affine(part.weight, name, known)
        if line is None or law.form.moments is None or any(name in node.unknowns for node in part.nodes[1:]):
            return None
        moments = law.form.moments
        mean = call(lambda *parameters: moments(*parameters)[0], *law.parameters)
        return replace(part, weight=(line[0] * mean + line[1]) * law.weight)
    if part.truncated:
        return None
    if law.form is forms.NORMAL:
        found = _over_normal(part, name, *law.parameters, known=known)
    elif law.form is forms.BETA:
        found = _over_beta(part, name, *law.parameters, known=known)
    elif law.form in (forms.GAMMA, forms.INVERSE_GAMMA, forms.POWER_GAMMA):
        exponent = {forms.GAMMA: 1.0, forms.INVERSE_GAMMA: -1.0}.get(law.form) or float(law.parameters[2].array)
        found = _over_gamma(part, name, law.parameters[0], law.parameters[1], exponent, known)
    else:
        return None
    return found and replace(found, weight=part.weight * law.weight)


def _over_normal(part: Part, name: str, *law: Node, known: Known) -> Part | None:
    if part.form not in _STUDENT or name in part.parameters[1].unknowns:
        return None
    if (line := affine(part.parameters[0], name, known)) is None:
        return None
    variance = power(part.parameters[1], 2) + line[0] ** 2 * power(law[1], 2)
    return Part(part.form, (line[0] * law[0] + line[1], g.sqrt(variance)))


def _equal(node: Node, number: float) -> bool:
    return node.is_constant and bool(node.array == number)


def _over_beta(part: Part, name: str, *law: Node, known: Known) -> Part | None:
    if part.form is forms.BINOMIAL and name not in part.parameters[0].unknowns:
        line = affine(part.parameters[1], name, known)
        for slope, offset, (a, b) in ((1, 0, law), (-1, 1, law[::-1])):
            if line and _equal(line[0], slope) and _equal(line[1], offset):
                return Part(forms.BETA_BINOMIAL, (part.parameters[0], a, b))
    if part.form in (forms.NEGATIVE_BINOMIAL, forms.moved(forms.NEGATIVE_BINOMIAL)):
        *shift, mean, successes = part.parameters
        # The mean is successes × (1 / p - 1).
        pieces = {piece.statistic: piece.coefficient for piece in expand(mean, name, known) or ()}
        if pieces.keys() == {0, -1} and _equal(pieces[-1] - successes, 0) and _equal(pieces[0] + successes, 0):
            form = forms.BETA_NEGATIVE_BINOMIAL
            return Part(forms.moved(form) if shift else form, (*shift, successes, *law))
    return None


def _over_gamma(part: Part, name: str, shape: Node, rate: Node, exponent: float, known: Known) -> Part | None:
    """The unknown to this exponent is Gamma."""
    if part.form is forms.moved(forms.GAMMA) and not any(name in node.unknowns for node in part.parameters[:2]):
        inner = _over_gamma(Part(forms.GAMMA, part.parameters[2:]), name, shape, rate, exponent, known)
        return inner and Part(forms.moved(inner.form), (*part.parameters[:2], *inner.parameters))
    *others, last = (monomial(node, name, known) for node in part.parameters)
    fixed = [each[0] for each in others if each and not each[1]]
    if last is None or len(fixed) < len(others):
        return None
    factor, degree = last
    if part.form in _STUDENT and -2 * degree == exponent:
        return Part(_STUDENT[part.form], (2 * shape, fixed[0], factor * g.sqrt(rate / shape)))
    if part.form is forms.POISSON and degree == exponent:
        return Part(forms.NEGATIVE_BINOMIAL, (factor * shape / rate, shape))
    if part.form is forms.GAMMA and degree == exponent:
        return Part(forms.BETA_PRIME, (fixed[0], shape, rate / factor))
    return None
