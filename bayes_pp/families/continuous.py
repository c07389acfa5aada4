"""Families of one real number."""

import numpy as np

from bayes_pp import graph as g
from bayes_pp.families.constraints import OPEN_PROBABILITY, POSITIVE, REAL
from bayes_pp.families.law import Law
from bayes_pp.families.record import Family, Requirement, Spelling


def _from_zero(*_: object) -> tuple[int, None]:
    return 0, None


def _skew_normal(rng: np.random.Generator, size: g.Shape, loc: g.Array, scale: g.Array, skew: g.Array) -> g.Array:
    standard = skew * np.abs(rng.standard_normal(size)) + rng.standard_normal(size)
    return loc + scale * standard / np.hypot(1, skew)


def beta_shapes(mean: g.Node, concentration: g.Node) -> tuple[g.Node, g.Node]:
    return mean * concentration, (1 - mean) * concentration


def _von_mises_logpdf(x: g.Array, mean: g.Array, concentration: g.Array) -> g.Array:
    # SciPy's repeats along the whole line.
    return np.where(np.abs(x) <= np.pi, VON_MISES.scipy_call("logpdf", x, mean, concentration), -np.inf)


NORMAL = Family(
    "Normal",
    "PyMC's `mu=` and `sigma=` are accepted too.",
    (
        Spelling("mean, sd=", (REAL, POSITIVE)),
        Spelling("mean, var=", (REAL, POSITIVE), lambda mean, var: (mean, g.sqrt(var))),
        Spelling("mean, precision=", (REAL, POSITIVE), lambda mean, precision: (mean, 1 / g.sqrt(precision))),
    ),
    scipy=lambda mean, sd: ("norm", mean, sd),
    pymc=lambda mean, sd: ("Normal", {"mu": mean, "sigma": sd}),
    draw=lambda rng, size, mean, sd: mean + sd * rng.standard_normal(size),
    location_scale=("mean", "sd"),
    symmetric=True,
    aliases=(("mu", "mean"), ("sigma", "sd")),
)
STUDENT_T = Family(
    "StudentT",
    "The scale is not its sd.",
    (Spelling("df, loc, scale=", (POSITIVE, REAL, POSITIVE)),),
    scipy=lambda df, loc, scale: ("t", df, loc, scale),
    pymc=lambda df, loc, scale: ("StudentT", {"nu": df, "mu": loc, "sigma": scale}),
    draw=lambda rng, size, df, loc, scale: loc + scale * rng.standard_t(df, size),
    location_scale=("loc", "scale"),
    symmetric=True,
)
CAUCHY = Family(
    "Cauchy",
    "Has no mean.",
    (Spelling("loc, scale", (REAL, POSITIVE)),),
    scipy=lambda loc, scale: ("cauchy", loc, scale),
    pymc=lambda loc, scale: ("Cauchy", {"alpha": loc, "beta": scale}),
    draw=lambda rng, size, loc, scale: loc + scale * rng.standard_cauchy(size),
    location_scale=("loc", "scale"),
    symmetric=True,
)
LAPLACE = Family(
    "Laplace",
    "The double exponential; its sd is √2 × scale.",
    (Spelling("loc, scale=", (REAL, POSITIVE)),),
    scipy=lambda loc, scale: ("laplace", loc, scale),
    pymc=lambda loc, scale: ("Laplace", {"mu": loc, "b": scale}),
    draw=lambda rng, size, loc, scale: rng.laplace(loc, scale, size),
    # SciPy takes the logarithm of the density, which is zero far out.
    logpdf=lambda x, loc, scale: -np.abs(x - loc) / scale - np.log(2 * scale),
    location_scale=("loc", "scale"),
    symmetric=True,
)
LOGISTIC = Family(
    "Logistic",
    "Its cdf is `inv_logit((x - loc) / scale)`.",
    (Spelling("loc, scale", (REAL, POSITIVE)),),
    scipy=lambda loc, scale: ("logistic", loc, scale),
    pymc=lambda loc, scale: ("Logistic", {"mu": loc, "s": scale}),
    draw=lambda rng, size, loc, scale: rng.logistic(loc, scale, size),
    location_scale=("loc", "scale"),
    symmetric=True,
)
SKEW_NORMAL = Family(
    "SkewNormal",
    "Azzalini's; a positive skew lengthens the right tail.",
    (Spelling("loc, scale=, skew=", (REAL, POSITIVE, REAL)),),
    scipy=lambda loc, scale, skew: ("skewnorm", skew, loc, scale),
    pymc=lambda loc, scale, skew: ("SkewNormal", {"mu": loc, "sigma": scale, "alpha": skew}),
    draw=_skew_normal,
    has_cdf=False,
    location_scale=("loc", "scale"),
)
GUMBEL = Family(
    "Gumbel",
    "Of maxima: the long tail is on the right.",
    (Spelling("loc, scale", (REAL, POSITIVE)),),
    scipy=lambda loc, scale: ("gumbel_r", loc, scale),
    pymc=lambda loc, scale: ("Gumbel", {"mu": loc, "beta": scale}),
    draw=lambda rng, size, loc, scale: rng.gumbel(loc, scale, size),
    location_scale=("loc", "scale"),
)
FLAT = Family(
    "Flat",
    "Improper, unless it has both `lower=` and `upper=`.",
    (Spelling("", ()),),
    pymc=lambda: ("Flat", {}),
)

HALF_NORMAL = Family(
    "HalfNormal",
    "The size of a Normal with mean 0 and this sd.",
    (Spelling("scale=", (POSITIVE,)),),
    _from_zero,
    scipy=lambda scale: ("halfnorm", 0, scale),
    pymc=lambda scale: ("HalfNormal", {"sigma": scale}),
    draw=lambda rng, size, scale: scale * np.abs(rng.standard_normal(size)),
    location_scale=(None, "scale"),
)
HALF_CAUCHY = Family(
    "HalfCauchy",
    "The size of a Cauchy at 0.",
    (Spelling("scale", (POSITIVE,)),),
    _from_zero,
    scipy=lambda scale: ("halfcauchy", 0, scale),
    pymc=lambda scale: ("HalfCauchy", {"beta": scale}),
    draw=lambda rng, size, scale: scale * np.abs(rng.standard_cauchy(size)),
    location_scale=(None, "scale"),
)
HALF_STUDENT_T = Family(
    "HalfStudentT",
    "The size of a StudentT at 0.",
    (
        Spelling(
            "df, scale=",
            (POSITIVE, POSITIVE),
            lambda df, scale: Law(STUDENT_T, (df, g.number(0), scale), lower=g.number(0)),
        ),
    ),
)
LOG_NORMAL = Family(
    "LogNormal",
    "Its logarithm is Normal with these parameters.",
    (
        Spelling("meanlog, sdlog=", (REAL, POSITIVE)),
        Spelling("meanlog, varlog=", (REAL, POSITIVE), lambda mean, var: (mean, g.sqrt(var))),
        Spelling("meanlog, precisionlog=", (REAL, POSITIVE), lambda mean, precision: (mean, 1 / g.sqrt(precision))),
    ),
    _from_zero,
    scipy=lambda meanlog, sdlog: ("lognorm", sdlog, 0, np.exp(meanlog)),
    pymc=lambda meanlog, sdlog: ("LogNormal", {"mu": meanlog, "sigma": sdlog}),
    draw=lambda rng, size, meanlog, sdlog: np.exp(meanlog + sdlog * rng.standard_normal(size)),
    open_support=True,
)
EXPONENTIAL = Family(
    "Exponential",
    "Its mean is the scale, or 1 / rate.",
    (Spelling("rate=", (POSITIVE,)), Spelling("scale=", (POSITIVE,), lambda scale: (1 / scale,))),
    _from_zero,
    scipy=lambda rate: ("expon", 0, 1 / rate),
    pymc=lambda rate: ("Exponential", {"lam": rate}),
    draw=lambda rng, size, rate: rng.standard_exponential(size) / rate,
)
GAMMA = Family(
    "Gamma",
    "Its mean is shape / rate, or shape × scale.",
    (
        Spelling("shape, rate=", (POSITIVE, POSITIVE)),
        Spelling("shape, scale=", (POSITIVE, POSITIVE), lambda shape, scale: (shape, 1 / scale)),
        Spelling("shape, mean=", (POSITIVE, POSITIVE), lambda shape, mean: (shape, shape / mean)),
    ),
    _from_zero,
    scipy=lambda shape, rate: ("gamma", shape, 0, 1 / rate),
    pymc=lambda shape, rate: ("Gamma", {"alpha": shape, "beta": rate}),
    draw=lambda rng, size, shape, rate: rng.standard_gamma(shape, size) / rate,
    open_support=True,
)
INVERSE_GAMMA = Family(
    "InverseGamma",
    "Its reciprocal is Gamma with this shape, and this scale as its rate.",
    (Spelling("shape, scale=", (POSITIVE, POSITIVE)),),
    _from_zero,
    scipy=lambda shape, scale: ("invgamma", shape, 0, scale),
    pymc=lambda shape, scale: ("InverseGamma", {"alpha": shape, "beta": scale}),
    draw=lambda rng, size, shape, scale: scale / rng.standard_gamma(shape, size),
    open_support=True,
)
CHI_SQUARED = Family(
    "ChiSquared",
    "Gamma with shape df / 2 and rate 1 / 2.",
    (Spelling("df", (POSITIVE,), lambda df: Law(GAMMA, (df / 2, g.number(0.5)))),),
)
SCALED_INVERSE_CHI_SQUARED = Family(
    "ScaledInverseChiSquared",
    "A prior for a variance, worth df observations of variance `var`: InverseGamma(df / 2, scale=df × var / 2).",
    (Spelling("df, var=", (POSITIVE, POSITIVE), lambda df, var: Law(INVERSE_GAMMA, (df / 2, df * var / 2))),),
)
WEIBULL = Family(
    "Weibull",
    "Survival is `exp(-(x / scale)^shape)`.",
    (Spelling("shape=, scale=", (POSITIVE, POSITIVE)),),
    _from_zero,
    scipy=lambda shape, scale: ("weibull_min", shape, 0, scale),
    pymc=lambda shape, scale: ("Weibull", {"alpha": shape, "beta": scale}),
    draw=lambda rng, size, shape, scale: scale * rng.weibull(shape, size),
    open_support=True,
)
WALD = Family(
    "Wald",
    "The inverse Gaussian; its variance is mean³ / shape.",
    (Spelling("mean, shape=", (POSITIVE, POSITIVE)),),
    _from_zero,
    scipy=lambda mean, shape: ("invgauss", mean / shape, 0, shape),
    pymc=lambda mean, shape: ("Wald", {"mu": mean, "lam": shape}),
    draw=lambda rng, size, mean, shape: rng.wald(mean, shape, size),
    open_support=True,
)
PARETO = Family(
    "Pareto",
    "Survival is `(minimum / x)^shape`.",
    (Spelling("shape=, minimum=", (POSITIVE, POSITIVE)),),
    lambda shape, minimum: (minimum, None),
    scipy=lambda shape, minimum: ("pareto", shape, 0, minimum),
    pymc=lambda shape, minimum: ("Pareto", {"alpha": shape, "m": minimum}),
    draw=lambda rng, size, shape, minimum: minimum * (1 + rng.pareto(shape, size)),
    # SciPy takes the logarithm of the density, which is zero far out.
    logpdf=lambda x, shape, minimum: np.where(x < minimum, -np.inf, np.log(shape / x) + shape * np.log(minimum / x)),
)

UNIFORM = Family(
    "Uniform",
    "Constant between its ends.",
    (Spelling("lower, upper", (REAL, REAL)),),
    lambda lower, upper: (lower, upper),
    scipy=lambda lower, upper: ("uniform", lower, upper - lower),
    pymc=lambda lower, upper: ("Uniform", {"lower": lower, "upper": upper}),
    draw=lambda rng, size, lower, upper: rng.uniform(lower, upper, size),
    requires=Requirement("lower must be below upper", lambda lower, upper: lower < upper),
)
BETA = Family(
    "Beta",
    "The mean is a / (a + b) and the concentration a + b.",
    (
        Spelling("a, b", (POSITIVE, POSITIVE)),
        Spelling("mean=, concentration=", (OPEN_PROBABILITY, POSITIVE), beta_shapes),
    ),
    lambda a, b: (0, 1),
    scipy=lambda a, b: ("beta", a, b),
    pymc=lambda a, b: ("Beta", {"alpha": a, "beta": b}),
    draw=lambda rng, size, a, b: rng.beta(a, b, size),
    open_support=True,
)
TRIANGULAR = Family(
    "Triangular",
    "Rises straight to its mode, then falls straight.",
    (Spelling("lower=, mode=, upper=", (REAL, REAL, REAL)),),
    lambda lower, mode, upper: (lower, upper),
    scipy=lambda lower, mode, upper: ("triang", (mode - lower) / (upper - lower), lower, upper - lower),
    pymc=lambda lower, mode, upper: ("Triangular", {"lower": lower, "c": mode, "upper": upper}),
    draw=lambda rng, size, lower, mode, upper: rng.triangular(lower, mode, upper, size),
    requires=Requirement(
        "lower must be below upper, with the mode between them",
        lambda lower, mode, upper: (lower < upper) & (lower <= mode) & (mode <= upper),
    ),
)
VON_MISES: Family = Family(
    "VonMises",
    "An angle in radians, from −π to π.",
    (Spelling("mean, concentration=", (REAL, POSITIVE)),),
    lambda mean, concentration: (-np.pi, np.pi),
    scipy=lambda mean, concentration: ("vonmises", concentration, mean),
    pymc=lambda mean, concentration: ("VonMises", {"mu": mean, "kappa": concentration}),
    draw=lambda rng, size, mean, concentration: rng.vonmises(mean, concentration, size),
    logpdf=_von_mises_logpdf,
    has_cdf=False,
)

REAL_FAMILIES = (NORMAL, STUDENT_T, CAUCHY, LAPLACE, LOGISTIC, SKEW_NORMAL, GUMBEL, FLAT)
POSITIVE_FAMILIES = (
    *(HALF_NORMAL, HALF_CAUCHY, HALF_STUDENT_T, LOG_NORMAL, EXPONENTIAL, GAMMA, INVERSE_GAMMA),
    *(CHI_SQUARED, SCALED_INVERSE_CHI_SQUARED, WEIBULL, WALD, PARETO),
)
BOUNDED_FAMILIES = (UNIFORM, BETA, TRIANGULAR, VON_MISES)
