"""Held-out loss against CPU time, as an SVG image."""

import math
from html import escape
from typing import Any

Curve = list[dict[str, Any]]
"""A run's evaluation lines."""

_WIDTH, _HEIGHT = 720, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 610, 20, 350
_COLOURS = ("#555555", "#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00")


def draw(curves: dict[str, Curve], loss: str) -> str:
    points = {name: [(each["cpu_s"] / 60, each[loss]) for each in curve] for name, curve in curves.items()}
    minutes, losses = zip(*(point for line in points.values() for point in line), strict=True)
    low, high = math.floor(2 * min(losses)), math.floor(2 * max(losses)) + 1  # in halves
    tick = 5 * math.ceil(max(minutes) / 50)
    ticks = math.ceil(max(minutes) / tick)

    def x(minute: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * minute / (ticks * tick), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (2 * value - low) / (high - low), 1)

    parts = [f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>']
    for half in range(low, high + 1):
        parts.append(f'<path d="M{_LEFT} {y(half / 2)}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(f"{half / 2:.1f}", _LEFT - 20, y(half / 2) + 4))
    parts += [_text(str(each * tick), x(each * tick), _BOTTOM + 18) for each in range(ticks + 1)]
    parts.append(_text("CPU minutes on one thread", (_LEFT + _RIGHT) / 2, _BOTTOM + 40))
    parts.append(
        f'<g transform="rotate(-90)">{_text("held-out loss at [MASK]", -(_TOP + _BOTTOM) / 2, 18)}</g>'
    )
    for number, (name, line) in enumerate(points.items()):
        colour, (last_minute, last_loss) = _COLOURS[number % len(_COLOURS)], line[-1]
        path = " ".join(f"{x(minute)},{y(value)}" for minute, value in line)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_text(name, x(last_minute) + 6, y(last_loss) + 4, "start", colour))
    frame = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def _text(words: str, x: float, y: float, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
