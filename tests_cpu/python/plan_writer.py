"""SystemML plans, in either form and of either era."""

import numpy as np

OUT, SCALAR_OUT = object(), object()


class PlanWriter:
    """An array is a matrix that is read, a number a literal, and a string a bare field."""

    def __init__(self, is_early=False, is_explained=False):
        self.is_early, self.is_explained = is_early, is_explained
        self.lines, self.feeds = [], {}

    def field(self, given):
        real, whole = ("DOUBLE", "INT") if self.is_early else ("FP64", "INT64")
        if given is OUT or given is SCALAR_OUT:
            return ["out", "MATRIX" if given is OUT else "SCALAR", real]
        if isinstance(given, np.ndarray):
            self.feeds[name := f"m{len(self.feeds)}"] = given
            sizes = [*map(str, given.shape), *["-1"] * (3 if self.is_early else 2)]
            self.add("CP", "createvar", f"pREAD{name}", f"{name}.csv", "false", "MATRIX", "csv", *sizes, "copy")
            return [f"pREAD{name}", "MATRIX", real]
        return (
            [given]
            if isinstance(given, str)
            else [str(given), "SCALAR", whole if isinstance(given, int) else real, "true"]
        )

    def add(self, *fields):
        between_fields, between_parts = " ." if self.is_explained else "°·"
        line = between_fields.join(between_parts.join(self.field(each)) for each in fields)
        self.lines.append("------" * self.is_explained + line)
        return self

    def to_bytes(self):
        return "\n".join(self.lines).encode()
