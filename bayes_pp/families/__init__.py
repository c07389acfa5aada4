"""One record for each family of the notation."""

from bayes_pp.families.constraints import REAL
from bayes_pp.families.continuous import BOUNDED_FAMILIES, POSITIVE_FAMILIES, REAL_FAMILIES
from bayes_pp.families.discrete import COUNT_FAMILIES, LABEL_FAMILIES, MIXTURE
from bayes_pp.families.law import OWN, Law
from bayes_pp.families.multivariate import GAUSSIAN_PROCESS, MATRIX_FAMILIES, VECTOR_FAMILIES
from bayes_pp.families.record import Family, Spelling
from bayes_pp.families.series import AUTOREGRESSION, RANDOM_WALK

# In a `Law`, its one parameter is the logarithm of the normalised formula, in the unknown named `OWN`.
DENSITY = Family(
    "Density",
    "A formula in the line's own name and in data, between `lower=` and `upper=`. It is normalised for you.",
    (Spelling("formula", (REAL,)),),
    has_cdf=False,
)

KINDS: dict[str, tuple[Family, ...]] = {
    "Real": REAL_FAMILIES,
    "Positive": POSITIVE_FAMILIES,
    "Bounded": BOUNDED_FAMILIES,
    "Counts": COUNT_FAMILIES,
    "Labels": LABEL_FAMILIES,
    "Vectors": VECTOR_FAMILIES,
    "Matrices": MATRIX_FAMILIES,
    "Time and space": (RANDOM_WALK, AUTOREGRESSION, GAUSSIAN_PROCESS),
    "Your own": (DENSITY, MIXTURE),
}
FAMILIES: dict[str, Family] = {family.name: family for kind in KINDS.values() for family in kind}

__all__ = ["FAMILIES", "KINDS", "OWN", "Family", "Law", "Spelling"]
