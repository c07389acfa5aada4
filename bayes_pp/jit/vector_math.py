"""Elementary and special functions on vectors, without branches in their usual range.

The polynomials are Chebyshev fits (mpmath's `chebyfit`) to the function and on the range named beside
each, lowest power first.
"""

import math
import sys
from collections.abc import Callable, Sequence

from bayes_pp.jit.builder import Value

# fmt: off
# (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2
_EXP = (
    0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333326084, 0.0013888888888883711,
    0.0001984126987500228, 2.480158732567746e-05, 2.755725517000089e-06, 2.755727347871858e-07,
    2.5105312729622103e-08, 2.09147553258932e-09,
)
# (2 atanh(s) / s - 2) / s^2, in s^2 <= 0.0295
_LOG = (
    0.666666666666667, 0.3999999999989819, 0.28571428626570206, 0.2222221103781659, 0.18182896183483085,
    0.15331487235865734, 0.14619343453512615,
)
# erf(x) / x, in x^2 <= 1
_ERF = (
    1.1283791670955126, -0.3761263890318375, 0.11283791670954879, -0.026866170645076792, 0.0052239776248180145,
    -0.000854832698083379, 0.0001205533111164271, -1.4925595266831182e-05, 1.6461000484121368e-06,
    -1.6350312701054695e-07, 1.4659775274047436e-08, -1.1372848856791674e-09, 5.957176147748911e-11,
)
# (x + 1/2) erfcx(x), in (x - 4) / (x + 4) for x >= 0
_ERFCX = (
    0.6164975593127763, -0.06981055842028125, 0.007689826051305081, 0.0340485271273431, -0.05051953301792647,
    0.04686641749932586, -0.033165182910251834, 0.0185837577659216, -0.00809886698996213, 0.0025159850162743474,
    -0.00037888685709194423, -9.962850206092407e-05, 7.531155892581035e-05, -1.2199058971039975e-05,
    -5.612570177224829e-06, 2.8536197868466286e-06, 1.4902980276613844e-07, -4.109010327406522e-07,
    3.5559562140052115e-08, 5.341721463372293e-08, -8.178691991062384e-09, -6.272412701927759e-09,
    7.856076819159532e-10, 4.827704112741432e-10,
)
# fmt: on
# The Bernoulli numbers B2, B4, ..., for Stirling's series.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING_FROM = 8
# log(2) in two parts; the first has few enough bits to be multiplied by an exponent exactly.
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_ONE_BITS, _ROOT_HALF_BITS = 0x3FF0000000000000, 0x3FE6A09E667F3BCD


def _bits(x: Value) -> Value:
    return x.cast("bitcast", "i64")


def _number(bits: Value) -> Value:
    return bits.cast("bitcast", "double")


def _at_least(x: Value, bound: float) -> Value:
    return (x < bound).select(bound, x)


def _at_most(x: Value, bound: float) -> Value:
    return (x > bound).select(bound, x)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule on the even and the odd powers apart, which halves the chain of waiting."""
    square = x * x
    halves = []
    for half in (coefficients[::2], coefficients[1::2]):
        result = x.like(half[-1])
        for coefficient in reversed(half[:-1]):
            result = result.fma(square, coefficient)
        halves.append(result)
    return halves[1].fma(x, halves[0])


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """`k + _ROUNDER` and `p`, where `exp(x) = 2^k (1 + p)`."""
    rounded = x.fma(1 / math.log(2), _ROUNDER)
    power = rounded - _ROUNDER
    rest = power.fma(-_LOG2_LOW, power.fma(-_LOG2_HIGH, x))
    return rounded, _polynomial(rest, _EXP).fma(rest * rest, rest)


def _power_of_two(bits: Value) -> Value:
    """2 to the integer in the low bits."""
    return _number((bits << 52) + _ONE_BITS)


def exp(x: Value) -> Value:
    rounded, rest = _exp_parts(_at_most(_at_least(x, -746.0), 710.0))
    # Scaling in two steps reaches both the subnormals and infinity.
    half = _bits(rounded) >> 1
    first = _power_of_two(half)
    return rest.fma(first, first) * _power_of_two(_bits(rounded) - half)


def decay(x: Value) -> Value:
    """`exp(-|x|)`, which softplus and sigmoid share."""
    rounded, rest = _exp_parts(-_at_most(abs(x), 746.0))
    scale = _number((_bits(rounded) << 52) + (_ONE_BITS + (64 << 52)))
    return rest.fma(scale, scale) * 2.0**-64


def expm1(x: Value) -> Value:
    rounded, rest = _exp_parts(_at_most(_at_least(x, -40.0), 710.0))
    half = _power_of_two(_bits(rounded) - 1)
    return (abs(x) < 1e-17).select(x, rest.fma(half, half - 0.5) * 2.0)


def _log_near_one(excess: Value, power: Value) -> Value:
    """`log(2^power (1 + excess))`, for `1 + excess` within a factor of root 2 of 1."""
    ratio = excess / (excess + 2.0)
    square = ratio * ratio
    small = ratio.fma(_polynomial(square, _LOG).fma(square, -excess), power * _LOG2_LOW)
    return power.fma(_LOG2_HIGH, excess + small)


def _split(x: Value) -> tuple[Value, Value, Value]:
    """A positive normal `x` as `2^k (1 + excess)`: the excess, `k`, and `2^-k`."""
    biased = (_bits(x) + (_ONE_BITS - _ROOT_HALF_BITS)) >> 52
    exponent = (biased << 52) - _ONE_BITS
    power = _number(biased | 0x4330000000000000) - (2.0**52 + 1023)
    return _number(_bits(x) - exponent) - 1.0, power, _number(_ONE_BITS - exponent)


def _log_edges(x: Value, result: Value) -> Value:
    return (x > 0.0).select((x < math.inf).select(result, x), x.equals(0.0).select(-math.inf, math.nan))


def log(x: Value) -> Value:
    subnormal = x < sys.float_info.min
    excess, power, _ = _split(subnormal.select(x * 2.0**54, x))
    return _log_edges(x, _log_near_one(excess, subnormal.select(power - 54.0, power)))


def log1p(x: Value) -> Value:
    whole = x + 1.0
    excess, power, scale = _split(whole)
    lost = x - (whole - 1.0)
    return _log_edges(whole, _log_near_one((x < 1e16).select(lost.fma(scale, excess), excess), power))


def log1p_of_fraction(x: Value) -> Value:
    """`log1p` for `0 <= x <= 1`."""
    upper = x > math.sqrt(2) - 1
    return _log_near_one(upper.select(x.fma(0.5, -0.5), x), upper.select(1.0, 0.0))


def log1mexp(x: Value) -> Value:
    return (x < -math.log(2)).select(log1p(-exp(x)), log(-expm1(x)))


def tanh(x: Value) -> Value:
    rise = expm1(_at_most(abs(x), 20.0) * 2.0)
    return (rise / (rise + 2.0)).intrinsic("copysign", x)


def _exp_of_square(x: Value, sign: float) -> Value:
    """`exp(sign x^2)` for `x >= 0`, without the error of rounding the square."""
    x = _at_most(x, 30.0)
    high = _number(_bits(x) & -(1 << 27))
    small = (x - high) * (x + high) * sign
    return exp(high * high * sign) * small.fma(1 / 6, 0.5).fma(small, 1.0).fma(small, 1.0)


def _erfcx_of_positive(x: Value) -> Value:
    return _polynomial(1.0 - 8.0 / (x + 4.0), _ERFCX) / (x + 0.5)


def erfcx(x: Value) -> Value:
    tail = _erfcx_of_positive(abs(x))
    return (x < 0.0).select(_exp_of_square(abs(x), 1.0).fma(2.0, -tail), tail)


def erfc(x: Value) -> Value:
    tail = _erfcx_of_positive(abs(x)) * _exp_of_square(abs(x), -1.0)
    return (x < 0.0).select(2.0 - tail, tail)


def erf(x: Value) -> Value:
    return (abs(x) < 1.0).select(x * _polynomial(x * x, _ERF), (1.0 - erfc(abs(x))).intrinsic("copysign", x))


def _rising(x: Value) -> tuple[Value, Value, Value]:
    """`x` moved up to where Stirling's series holds, the product of the values passed, and its derivative."""
    small = x < _STIRLING_FROM
    # (x + j)(x + 7 - j) = x(x + 7) + j(7 - j)
    base = x * (x + 7.0)
    first, second = base * (base + 6.0), (base + 10.0) * (base + 12.0)
    slope = (base.fma(2.0, 6.0) * second + base.fma(2.0, 22.0) * first) * x.fma(2.0, 7.0)
    return small.select(x + _STIRLING_FROM, x), small.select(first * second, 1.0), small.select(slope, 0.0)


def _log_of_normal(x: Value) -> Value:
    return _log_near_one(*_split(x)[:2])


def gammaln(x: Value) -> Value:
    _in_c_unless(~(x < 0.0), "lgamma", x)
    large, passed, _ = _rising(x)
    inverse = 1.0 / large
    series = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI, 1)]
    tail = _polynomial(inverse * inverse, series).fma(inverse, (math.log(2 * math.pi) - 1) / 2)
    result = (large - 0.5).fma(_log_of_normal(large) - 1.0, tail - log(passed))
    return (x.equals(1.0) | x.equals(2.0)).select(0.0, result)


def _psi_of_positive(x: Value) -> Value:
    large, passed, slope = _rising(x)
    inverse = 1.0 / large
    series = _polynomial(inverse * inverse, [number / (2 * k) for k, number in enumerate(_BERNOULLI, 1)])
    result = _log_of_normal(large) - series.fma(inverse, 0.5).fma(inverse, slope / passed)
    return (x < math.inf).select(result, x)


def psi(x: Value) -> Value:
    negative = x < 0.0
    with x.code.when(_any(negative)):
        fraction = x - x.intrinsic("rint")
        reflected = _psi_of_positive(1.0 - x) - math.pi / lane_by_lane("tan", fraction * math.pi)
        x.code.finish(negative.select(fraction.equals(0.0).select(math.nan, reflected), _psi_of_positive(x)))
    return _psi_of_positive(x)


def power(x: Value, y: Value) -> Value:
    _in_c_unless((x >= 0.0) & (abs(y) < math.inf), "pow", x, y)
    return y.equals(0.0).select(1.0, exp(y * log(x)))


def _any(flags: Value) -> Value:
    return flags.fold(lambda a, b: a | b)


def _in_c_unless(usual: Value, name: str, *args: Value) -> None:
    with usual.code.when(_any(~usual)):
        usual.code.finish(lane_by_lane(name, *args))


def lane_by_lane(name: str, *args: Value, extra: Sequence[Value] = ()) -> Value:
    """A C function of doubles, applied to each lane."""
    code = args[0].code
    if args[0].lanes == 1:
        return code.call(name, [*args, *extra], args[0])
    result = [args[0]]
    with code.loop(code.integer(0), code.integer(args[0].lanes), carried=result) as lane:
        scalars = [x.lane(lane) for x in args]
        one = code.call(name, [*scalars, *extra], scalars[0])
        result[0] = result[0].derive(f"insertelement {result[0]}, {one}, {lane}")
    return result[0]


# Short and without branches, so they may be written into a loop.
INLINE: dict[str, Callable[..., Value]] = {f.__name__: f for f in (exp, decay, log, log1p, log1p_of_fraction)}
VECTORISED: dict[str, Callable[..., Value]] = {
    **INLINE,
    **{f.__name__: f for f in (expm1, log1mexp, tanh, erf, erfc, erfcx, gammaln, psi)},
    "pow": power,
}
