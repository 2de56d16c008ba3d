"""These errors are also the built-in exceptions that Python, NumPy and the array API standard lead callers to catch."""

from ._native import Error


class BadIndexError(Error, IndexError):
    pass


class BadTypeError(Error, TypeError):
    pass


class BadValueError(Error, ValueError):
    pass
