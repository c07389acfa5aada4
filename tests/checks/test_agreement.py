from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from bayes_pp.checks.agreement import compare_draws, ecdf_band
from bayes_pp.checks.bands import simultaneous_band
from bayes_pp.errors import DataError

pytestmark = pytest.mark.filterwarnings("error:::bayes_pp")

ESS_1500 = 5 / 11


def exact(family, **changes):
    methods = {name: getattr(family, name) for name in ("cdf", "ppf", "pmf", "mean", "std") if hasattr(family, name)}
    return SimpleNamespace(**{"discrete": "pmf" in methods, "labels": None, **methods, **changes})


def table(masses):
    return SimpleNamespace(
        discrete=True,
        labels=tuple(masses),
        pmf=lambda labels: np.array([masses[label] for label in labels]),
        mean=lambda: np.dot(list(masses), list(masses.values())),
        std=lambda: np.sqrt(np.cov(list(masses), aweights=list(masses.values()), ddof=0)),
    )


def check(draws, family, **options):
    return compare_draws({"x": (draws, family if hasattr(family, "labels") else exact(family))}, **options)


def test_a_pass_says_what_it_compared(chains):
    draws = 3 + 2 * chains(ESS_1500)
    found = check(draws, stats.norm(3, 2), skipped=["y"])
    assert (found.verdict, found.skipped) == ("pass", ("y",))
    assert found.reason.endswith("exact answer: y.")
    mean = found.table().loc["x", "mean"]
    assert (mean["exact"], mean["sampled"], mean["agrees"]) == (3, pytest.approx(draws.mean()), True)
    assert mean["gap"] == pytest.approx((draws.mean() - 3) / (2 / np.sqrt(1500)), rel=0.2)
    assert found.threshold == pytest.approx(stats.norm.isf(0.003 / 2 / len(found.comparisons)))
    assert max(found.detectable.values()) == pytest.approx((found.threshold + 1.645) / np.sqrt(1500), rel=0.2)


def test_values_that_a_long_tail_leaves_undrawn_are_no_fault():
    # Right draws miss about 20 / 4,000 of the mass here, scattered among the rare values.
    masses = {0: 0.5, 1: 0.49375} | dict.fromkeys(range(2, 1002), 0.00625 / 1000)
    rng = np.random.default_rng(0)
    runs = [rng.choice(list(masses), (4, 1000), p=list(masses.values())) for _ in range(10)]
    assert [check(draws, table(masses)).verdict for draws in runs].count("fail") <= 1
    missed = check(rng.choice([0, 2], (4, 1000)), table({0: 0.495, 1: 0.01, 2: 0.495}))
    assert missed.verdict == "fail" and "no draw" in missed.reason


def test_false_alarms_are_rare(chains):
    families = [stats.norm(), stats.lognorm(1.5), stats.cauchy(), stats.weibull_min(0.5), stats.geom(0.3)]
    families += [stats.geom(0.001), stats.bernoulli(0.001)]
    verdicts = [
        check(chains(correlation, marginal=family), family).verdict
        for family in families
        for correlation in (-0.6, 0, 0.5)
        for _ in range(25)
    ]
    assert verdicts.count("fail") <= stats.binom.isf(0.001, len(verdicts), 0.005)
    assert verdicts.count("pass") > 0.95 * len(verdicts)


def test_one_wrong_unknown_among_many(chains):
    normal = exact(stats.norm())
    items = {f"a[{index}]": (chains(0.2), normal) for index in range(100)}
    assert compare_draws(items).verdict == "pass"
    found = compare_draws(items | {"a[7]": (chains(0.2) + 0.2, normal)})
    assert (found.verdict, found.worst.name) == ("fail", "a[7]")


@pytest.mark.parametrize("family", [stats.norm(), stats.gumbel_r(), stats.logistic()])
@pytest.mark.parametrize(("shift", "scale"), [(0.2, 1), (0, 1.15), (0, 0.85)])
def test_small_errors_are_caught(chains, family, shift, scale):
    mean, sd = family.mean(), family.std()
    runs = (mean + shift * sd + scale * (chains(ESS_1500, marginal=family) - mean) for _ in range(20))
    assert [check(draws, family).verdict for draws in runs].count("fail") >= stats.binom.ppf(0.01, 20, 0.95)


def test_poor_mixing_never_passes(chains):
    verdicts = [check(chains(0.98), stats.norm()).verdict for _ in range(20)]
    assert set(verdicts) == {"inconclusive"}
    assert check(np.zeros((4, 1000)), stats.norm()).verdict == "inconclusive"
    assert check(chains(0, (4, 50)), stats.norm()).verdict == "inconclusive"
    assert check(chains(0, (1, 1)), stats.norm()).verdict == "inconclusive"
    assert check(np.ones((2, 10)), stats.bernoulli(0.9)).verdict == "inconclusive"
    assert check(chains(0.98) + 5, stats.norm()).verdict == "fail"
    found = check(chains(), stats.norm(), problems=["It diverged."])
    assert (found.verdict, found.problems) == ("inconclusive", ("It diverged.",))
    assert compare_draws({}).verdict == "inconclusive"
    assert compare_draws({}).table().empty


def test_two_modes(chains, rng):
    def cdf(x):
        return (special.ndtr(x - 10) + special.ndtr(x + 10)) / 2

    both = exact(stats.norm(0, np.sqrt(101)), cdf=cdf)
    assert check(chains() + rng.choice([-10, 10], (4, 1000)), both).verdict == "pass"
    assert check(chains() + 10, both).verdict == "fail"
    assert check(chains() + np.array([[10], [10], [10], [-10]]), both).verdict == "inconclusive"


def test_one_chain_can_pass_and_shapes_may_differ(chains):
    normal = exact(stats.norm())
    assert compare_draws({"a": (chains(0.3, (5001,)), normal), "b": (chains(), normal)}).verdict == "pass"


@pytest.mark.parametrize(
    ("family", "value"),
    [
        (stats.expon(), -1e-4),
        (stats.uniform(), 1.0001),
        (stats.norm(), 50),
        (stats.norm(), np.nan),
        (stats.binom(5, 0.4), 6),
        (stats.poisson(3), 2.5),
        (stats.poisson(3000), 3000.5),
    ],
)
def test_one_impossible_draw_fails(rng, family, value):
    draws = family.rvs((4, 1000), random_state=rng).astype(float)
    draws[1, 10] = value
    found = check(draws, family)
    assert (found.verdict, found.worst.sampled, found.worst.gap) == ("fail", 1 / 4000, np.inf)


@pytest.mark.parametrize("family", [stats.beta(1, 0.05), stats.gamma(0.002), stats.norm(1e9, 1e-3)])
def test_rounding_is_no_disagreement(rng, family):
    assert check(family.rvs((4, 1000), random_state=rng), family).verdict == "pass"


def test_a_numerical_cdf_may_end_early_or_fail(chains):
    draws = chains()
    draws[0, 0] = 5.1
    assert check(draws, exact(stats.norm(), cdf=stats.truncnorm(-5, 5).cdf)).verdict == "pass"
    assert check(draws, exact(stats.norm(), cdf=lambda x: x * np.nan)).verdict == "inconclusive"


def test_a_single_point():
    point = exact(stats.norm(2), cdf=lambda x: 1.0 * (x >= 2), ppf=lambda q: 2 + 0 * q, std=lambda: 0.0)
    assert check(np.full((4, 1000), 2.0), point).verdict == "pass"
    assert check(np.full((4, 1000), 2.1), point).verdict == "fail"


@pytest.mark.parametrize("labels", [("fair", "bent", "rare", "never"), (0.5, 0.1, 7, 3)])
def test_labelled_unknowns(rng, labels):
    truth = table(dict(zip(labels, [0.6, 0.3999, 0.0001, 0], strict=True)))

    def draws(*masses):
        return rng.choice(labels, (4, 1000), p=masses)

    right = draws(0.6, 0.4, 0, 0)
    found = check(right, truth)
    assert found.verdict == "pass"
    assert found.table().loc[("x", f"P(= {labels[0]})"), "sampled"] == np.mean(right == labels[0])
    right[0, 0] = labels[2]
    assert check(right, truth).verdict == "pass"
    right[0, 0] = labels[3]
    assert check(right, truth).verdict == "fail"
    assert check(draws(0.55, 0.45, 0, 0), truth).verdict == "fail"
    assert check(draws(0.595, 0.395, 0.01, 0), truth).verdict == "fail"
    assert check(draws(1, 0, 0, 0), truth).verdict == "fail"


def test_many_labels_and_near_certainty(rng):
    labels = [f"day {index}" for index in range(200)]
    uniform = table(dict.fromkeys(labels, 1 / 200))
    assert check(rng.choice(labels, (4, 1000)), uniform).verdict == "pass"
    assert check(rng.choice(labels[:180], (4, 1000)), uniform).verdict == "fail"
    assert check(np.full((4, 1000), "a"), table({"a": 0.9995, "b": 0.0005})).verdict == "pass"


@pytest.mark.parametrize("draws", [np.zeros((2, 3, 4)), [], [["a", "b"]], [[1, 2], [3]]])
def test_malformed_draws(draws):
    with pytest.raises(DataError, match="draws of x"):
        check(draws, stats.norm())


def test_the_band_has_its_coverage(rng):
    points = np.linspace(0.05, 0.95, 19)
    lower, upper = simultaneous_band(200, points, 0.05)
    counts = rng.multinomial(200, np.full(20, 0.05), size=20_000).cumsum(axis=1)[:, :-1]
    # Counts are whole numbers, so the band can only come near its level, from the safe side.
    assert 0.04 < ((counts < lower) | (counts > upper)).any(axis=1).mean() < 0.05 + 3 * np.sqrt(0.05 / 20_000)


@pytest.mark.parametrize("family", [stats.norm(), stats.geom(0.3)])
def test_the_ecdf_band_allows_for_autocorrelation(chains, family):
    def leaves(draws):
        band = ecdf_band(draws, exact(family))
        assert band.difference == pytest.approx((draws.reshape(-1, 1) <= band.x).mean(axis=0) - family.cdf(band.x))
        return ((band.difference < band.lower) | (band.difference > band.upper)).any()

    assert sum(leaves(chains(0.8, marginal=family)) for _ in range(30)) <= stats.binom.isf(0.005, 30, 0.05)
    assert leaves(family.ppf(special.ndtr(chains(0.8) + 0.5)))
