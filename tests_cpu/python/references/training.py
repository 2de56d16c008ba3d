"""What the losses, updaters, clipping ops and training layers must compute, as cases like those of references.py."""

import itertools

import numpy as np
from scipy import special, stats

random = np.random.default_rng(1)


def updated(kind, g, state, t=1, rate=0.05, momentum=0.8, decay=0.7, beta1=0.6, beta2=0.9, epsilon=0.01):
    """The step, and the next state in the op's order. `t` counts from 1."""
    if kind == "sgd":
        return rate * g, []
    if kind == "nesterovs":
        velocity = momentum * state[0] - rate * g
        return momentum * state[0] - (1 + momentum) * velocity, [velocity]
    if kind in ("ada_grad", "rms_prop"):
        squares = state[0] + g**2 if kind == "ada_grad" else decay * state[0] + (1 - decay) * g**2
        return rate * g / (squares**0.5 + epsilon), [squares]
    if kind == "ada_delta":
        squares = decay * state[0] + (1 - decay) * g**2
        step = g * (state[1] + epsilon) ** 0.5 / (squares + epsilon) ** 0.5
        return step, [squares, decay * state[1] + (1 - decay) * step**2]
    m = beta1 * state[1] + (1 - beta1) * g
    v = beta2 * state[0] + (1 - beta2) * g**2
    corrected = rate * (1 - beta2**t) ** 0.5 / (1 - beta1**t)
    if kind == "ada_max":
        v = np.maximum(beta2 * state[0], abs(g)) + 1e-32
        return rate * m / (1 - beta1**t) / v, [v, m]
    if kind == "nadam":
        return rate * (beta1 * m + (1 - beta1) * g) / (1 - beta1**t) / (v**0.5 + epsilon), [v, m]
    if kind == "ams_grad":
        largest = np.maximum(state[2], v)
        return corrected * m / (largest**0.5 + epsilon), [v, m, largest]
    if kind == "adabelief":
        v = beta2 * state[0] + (1 - beta2) * (g - m) ** 2 + epsilon
    return corrected * m / (v**0.5 + epsilon), [v, m]


LIKE_ADAM = {"rate": 0.05, "beta1": 0.6, "beta2": 0.9, "epsilon": 0.01}
# How many arrays of state each has, and the attributes that match the defaults above.
UPDATERS = {
    "sgd": (0, {"rate": 0.05}),
    "nesterovs": (1, {"rate": 0.05, "momentum": 0.8}),
    "ada_grad": (1, {"rate": 0.05, "epsilon": 0.01}),
    "rms_prop": (1, {"rate": 0.05, "decay": 0.7, "epsilon": 0.01}),
    "ada_delta": (2, {"rho": 0.7, "epsilon": 0.01}),
    "adam": (2, LIKE_ADAM),
    "ada_max": (2, LIKE_ADAM),
    "nadam": (2, LIKE_ADAM),
    "ams_grad": (3, LIKE_ADAM),
    "adabelief": (2, LIKE_ADAM),
}


def updater_cases():
    g, *state = random.standard_normal([4, 7]), *random.uniform(0.2, 2, [3, 4, 7])
    for kind, (count, settings) in UPDATERS.items():
        step, after = updated(kind, g, state, t=4)
        attributes = {**settings, "iteration": 3} if settings is LIKE_ADAM else settings
        yield f"{kind}_updater", [g, *state[:count]], attributes, [step, *after] if after else step
    yield "apply_sgd", [state[0], g], {"rate": 0.3}, state[0] - 0.3 * g


def ctc(chances, labels, blank):
    """By trying every path."""
    total = 0
    for path in itertools.product(range(chances.shape[1]), repeat=len(chances)):
        if [each for each, _ in itertools.groupby(path) if each != blank] == list(labels):
            total += chances[np.arange(len(chances)), path].prod()
    return -np.log(total)


def loss_cases():
    x, labels = 2 * random.standard_normal([4, 6]), random.uniform(0, 1, [4, 6])
    weights, counts, marks = np.array([[2], [0.3], [0.5], [1]]), random.uniform(1.5, 9, [4, 6]), (labels > 0.5) * 1.0
    smoothed = 0.8 * labels + 0.1
    stirling = counts * np.log(counts) - counts + np.log(2 * np.pi * counts) / 2
    pairs = np.array([[np.mean([(a - b) ** 2 for a, b in itertools.combinations(row, 2)])] for row in x - labels])
    for op, targets, attributes, loss in [
        ("hinge_loss", marks, {}, np.maximum(0, 1 - np.where(marks, x, -x))),
        ("huber_loss", labels, {"delta": 0.7}, special.huber(0.7, x - labels)),
        ("log_poisson_loss", counts, {}, -stats.poisson.logpmf(0, np.exp(x)) - counts * x),
        ("log_poisson_loss", counts, {"full": True}, np.exp(x) - counts * x + stirling),
        ("cosine_distance_loss", labels, {"axis": 1}, 1 - (x * labels).sum(1, keepdims=True)),
        ("mean_pairwssqerr_loss", labels, {}, 2 * pairs),
        ("sigm_cross_entropy_loss", labels, {"label_smoothing": 0.2},
         -smoothed * special.log_expit(x) - (1 - smoothed) * special.log_expit(-x)),
    ]:  # fmt: skip
        yield op, [x, weights, targets], {"reduction": 0, **attributes}, loss * weights
        yield op, [x, weights, targets], {"reduction": 1, **attributes}, (loss * weights).sum()
    yield "l2_loss", [x], {}, (x**2).sum() / 2
    yield "softmax_cross_entropy_loss_with_logits", [x, labels], {}, -(labels * special.log_softmax(x, 1)).sum(1)
    classes = np.array([5, 0, 2, 2], np.int32)
    yield (
        "sparse_softmax_cross_entropy_loss_with_logits",
        [classes, x],
        {},
        -special.log_softmax(x, 1)[range(4), classes],
    )
    expected = -counts[0] * labels * special.log_expit(x) - (1 - labels) * special.log_expit(-x)
    yield "weighted_cross_entropy_with_logits", [labels, x, counts[0]], {}, expected

    chances = special.softmax(random.standard_normal([3, 5, 4]), 2)
    texts, lengths, frames = np.int32([[1, 1, 2], [2, 0, 0], [0, 1, 1]]), np.int32([3, 1, 2]), np.int32([5, 3, 4])
    expected = np.array([ctc(chances[i, : frames[i]], texts[i, : lengths[i]], 3) for i in range(3)])
    yield "ctc_loss", [texts, np.log(chances), lengths, frames], {"blank": 3}, expected


def other_cases():
    x, y = random.standard_normal([4, 6]) * [[0.1], [1], [2], [3]], random.standard_normal(5)
    norms = np.linalg.norm(x, axis=1, keepdims=True)
    yield "clipbynorm", [x], {"limit": 2, "axes": 1}, x * np.minimum(1, 2 / norms)
    yield "clipbyavgnorm", [x], {"limit": 0.3, "axes": 1}, x * np.minimum(1, 0.3 / (norms / 6))
    norm = np.linalg.norm([*x.ravel(), *y])
    yield "clip_by_global_norm", [x, y], {"limit": 2}, [x * 2 / norm, y * 2 / norm, norm]
    yield "stop_gradient", [x], {}, x

    mean, variance, gamma, beta = statistics = random.uniform(0.5, 2, [4, 6])
    yield "batch_normalization", [x, *statistics], {}, gamma * (x - mean) / (variance + 1e-5) ** 0.5 + beta
    result = gamma * (x - x.mean(0)) / (x.var(0) + 1e-5) ** 0.5 + beta
    running = [0.9 * mean + 0.1 * x.mean(0), 0.9 * variance + 0.1 * x.var(0)]
    yield "batch_normalization", [x, *statistics], {"training_mode": True}, [result, *running]


CASES = [*updater_cases(), *loss_cases(), *other_cases()]
