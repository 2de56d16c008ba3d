"""What each op must compute, in NumPy and SciPy. A case is (op, inputs, attributes, expected results)."""

from . import arrangements, cntk, core, images, matrices, numbered, quantized, sequences, specialised, training

CASES = [
    *core.CASES,
    *training.CASES,
    *(
        case
        for each in (arrangements, images, matrices, numbered, quantized, sequences, specialised)
        for case in each.cases()
    ),
    *cntk.cases(),
]
