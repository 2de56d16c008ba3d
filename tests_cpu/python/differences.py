"""Gradients by finite differences."""

import numpy as np


def numeric_gradient(function, x, step=1e-6):
    gradient = np.zeros(np.shape(x))
    for place in np.ndindex(gradient.shape):
        shift = np.zeros(gradient.shape)
        shift[place] = step
        gradient[place] = (function(x + shift) - function(x - shift)) / (2 * step)
    return gradient


def assert_near(actual, expected, tolerance=1e-6):
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * np.abs(expected).max(initial=1))
