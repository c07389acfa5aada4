import pytest

import bayes_pp as bp

LABELS = ["<b>a_b", "$x^2$ & 5%", "\\(y\\) *z*|"]


@pytest.fixture(scope="session")
def dice():
    return bp.Model("""
        H ~ Table({"A": 0.1, "B": 0.3, "C": 0.6})
        hit = {"A": 0.8, "B": 0.5, "C": 0.3}
        observe x ~ Table({-1: 1 - hit[H], 1: hit[H]})
    """)


@pytest.fixture(scope="session")
def coin():
    return bp.Model("theta ~ Density(2 * theta, lower=0, upper=1)\nobserve x ~ Binomial(5, theta)")


@pytest.fixture(scope="session")
def normal():
    return bp.Model("theta ~ Normal(2, var=1)\nobserve x ~ Normal(theta, sd=1)")


@pytest.fixture(scope="session")
def normal_fit(normal):
    return normal.fit({"x": 5}, seed=1)


@pytest.fixture(scope="session")
def labels():
    return LABELS


@pytest.fixture(scope="session")
def awkward():
    """Its labels are markup in HTML, LaTeX, Markdown and matplotlib."""
    a, b, c = (label.replace("\\", "\\\\") for label in LABELS)
    return bp.Model(f"""
        `$H_1$` ~ Table({{"{a}": 0.1, "{b}": 0.3, "{c}": 0.6}})
        observe x ~ Bernoulli({{"{a}": 0.8, "{b}": 0.5, "{c}": 0.3}}[`$H_1$`])
    """)


@pytest.fixture(scope="session")
def awkward_fit(awkward):
    return awkward.fit({"x": 1}, seed=1)
