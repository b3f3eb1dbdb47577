"""Builds HTML in which a plain string is always text, and writes numbers as the page's script does."""

from html import escape

from ernie_pt.text.printing import inert

_TIME_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}
_POWERS = {"T": 1e12, "B": 1e9, "M": 1e6, "K": 1e3}


class Markup(str):
    """HTML that `tag` made, which is not escaped again."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """Make an element. `class_` and `data_run` give `class` and `data-run`; None leaves an attribute out."""
    given = {
        key.strip("_").replace("_", "-"): value for key, value in attributes.items() if value is not None
    }
    opening = "".join(f' {key}="{_text(str(value))}"' for key, value in given.items())
    return Markup(f"<{name}{opening}>{joined(*children)}</{name}>")


def joined(*parts: str) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else _text(part) for part in parts))


def _text(text: str) -> str:
    return escape(inert(text)).encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "–"
    value = float(f"{value:.{digits}g}")
    if value and not 0.01 <= abs(value) < 1e15:
        mantissa, exponent = f"{value:e}".split("e")
        return f"{float(mantissa):g}e{int(exponent):+}"
    if abs(value) < 1e4:
        return f"{value:,g}"
    return next(f"{value / size:g}{letter}" for letter, size in _POWERS.items() if abs(value) >= size)


def duration(seconds: float) -> str:
    unit = next((unit for unit, size in _TIME_UNITS.items() if seconds >= 3 * size), "s")
    return f"{number(seconds / _TIME_UNITS[unit], 3)} {unit}"
