"""Users' text, made safe for each kind of output, and names as mathematics."""

import html
import re
import unicodedata
from dataclasses import dataclass
from math import exp, floor, isfinite

from bayes_pp.errors import printable

GREEK = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "epsilon": "ε", "zeta": "ζ", "eta": "η", "theta": "θ",
    "iota": "ι", "kappa": "κ", "lambda": "λ", "mu": "μ", "nu": "ν", "xi": "ξ", "pi": "π", "rho": "ρ", "sigma": "σ",
    "tau": "τ", "upsilon": "υ", "phi": "φ", "chi": "χ", "psi": "ψ", "omega": "ω", "Gamma": "Γ", "Delta": "Δ",
    "Theta": "Θ", "Lambda": "Λ", "Xi": "Ξ", "Pi": "Π", "Sigma": "Σ", "Phi": "Φ", "Psi": "Ψ", "Omega": "Ω",
}  # fmt: skip
RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_LOG_TEN = 2.302585092994046
_LETTERS = {letter: f"\\{name}" for name, letter in GREEK.items()}
# LaTeX, MathJax and KaTeX disagree about escapes inside \text, and agree about these outside it.
_SIGNS = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\backslash", "^": r"\hat{\;}", "~": r"\sim", "<": "<", ">": ">", "|": r"\vert", "≤": r"\le", "≥": r"\ge",
    "±": r"\pm", "−": "-", "×": r"\times", "…": r"\dots", "∞": r"\infty",
} | _LETTERS  # fmt: skip
_SIGN = re.compile(f"([{re.escape(''.join(_SIGNS))}])")


@dataclass(frozen=True)
class Math:
    """One formula, written both ways."""

    text: str
    latex: str

    def __str__(self) -> str:
        return printable(self.text)


def from_log(log: float, digits: int) -> Math:
    """A positive number from its logarithm, even if no float could hold it."""
    if not isfinite(log) or -9.2 < log < 13:
        text = f"{float(f'{exp(log):.{digits}g}'):.15g}".replace("inf", "∞")
        return Math(text, text.replace("∞", r"\infty"))
    place = floor(log / _LOG_TEN)
    head, carry = f"{exp(log - place * _LOG_TEN):.{digits - 1}e}".split("e")
    head, place = f"{float(head):.{digits}g}", place + int(carry)
    return Math(f"{head}×10{str(place).translate(RAISED)}", f"{head} \\times 10^{{{place}}}")


def width(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def html_text(text: str) -> str:
    """Notebooks typeset whatever stands between dollars or after a backslash, but never across a tag."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(printable(text)))


def markdown_text(text: str) -> str:
    coded = re.sub(r"[$&*<>\[\]_`|~#!\\]", lambda found: f"&#{ord(found[0])};", printable(text))
    return re.sub(r"&#(36|92);", r"<span>\g<0></span>", coded)


def latex_text(text: str, font: str = "text") -> str:
    """For use in mathematics."""
    pieces = filter(None, _SIGN.split(printable(text)))
    return "".join(f"{{{_SIGNS[piece]}}}" if piece in _SIGNS else f"\\{font}{{{piece}}}" for piece in pieces)


def latex_name(name: str) -> str:
    """`sigma_y` and `beta0` get their Greek letter and subscript; words stay upright, and whole."""
    head, tail = found.groups() if (found := re.fullmatch(r"([^\W\d_]+)(_[^\W_]+|[0-9]+)?", name)) else ("", None)
    letter = _LETTERS.get(GREEK.get(head, head), head if len(head) == 1 and head.isascii() else None)
    if letter is None:
        return latex_text(name)
    if not tail:
        return letter
    tail = tail.removeprefix("_")
    return f"{{{letter}_{{{tail if tail.isascii() and tail.isdigit() else latex_name(tail)}}}}}"


def plot_text(text: str) -> str:
    """Matplotlib reads what stands between dollars as mathematics."""
    return printable(text).replace("$", r"\$")
