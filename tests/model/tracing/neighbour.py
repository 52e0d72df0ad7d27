"""Helpers in a module of their own, as a user would have them."""

import math

HALF_SATURATION = 0.4


def uptake(food):
    return food / (HALF_SATURATION + food) if food > 0 else 0.0


def season(t):
    return 1 + 0.3 * math.cos(2 * math.pi * t)
