"""Each distribution against SciPy's. The seed is fixed, so the outcomes are too."""

import numpy as np
import pytest
from scipy import special, stats

import ndgraph
from ndgraph import ops

COUNT = 100_000
UNLIKELY = 1e-4


def assert_counts_fit(observed, probabilities):
    expected = np.asarray(probabilities) * np.sum(observed)
    assert stats.chisquare(observed, expected * np.sum(observed) / expected.sum()).pvalue > UNLIKELY


def assert_follows(sample, distribution):
    sample = np.asarray(sample, np.float64).ravel()
    if hasattr(distribution, "pdf"):
        assert stats.kstest(sample, distribution.cdf).pvalue > UNLIKELY
    else:
        edges = np.setdiff1d(distribution.ppf(np.linspace(0.01, 0.99, 40)), distribution.support()[1])
        observed = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
        assert (sample % 1 == 0).all()
        assert_counts_fit(observed, np.diff([0, *distribution.cdf(edges), 1]))
    for lag in (1, 2, 4):
        assert abs(np.corrcoef(sample[lag:], sample[:-lag])[0, 1]) < 5 / len(sample) ** 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "attributes", "distribution"),
    [
        ("distribution_uniform", {"low": -2, "high": 3}, stats.uniform(-2, 5)),
        ("randomuniform", {"low": 1, "high": 3}, stats.uniform(1, 2)),
        ("distribution_gaussian", {"mean": 1, "stddev": 3}, stats.norm(1, 3)),
        ("random_normal", {"mean": -1, "stddev": 2}, stats.norm(-1, 2)),
        ("distribution_lognormal", {"mean": 1, "stddev": 0.5}, stats.lognorm(0.5, scale=np.e)),
        ("distribution_truncated", {"mean": 1, "stddev": 3}, stats.truncnorm(-2, 2, 1, 3)),
        ("distribution_exponential", {"rate": 4}, stats.expon(scale=0.25)),
        ("distribution_exponential_inverse", {"rate": 4}, stats.expon(scale=0.25)),
        ("random_exponential", {"rate": 0.5}, stats.expon(scale=2)),
        ("distribution_bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
        ("random_bernoulli", {"p": 0.9}, stats.bernoulli(0.9)),
        ("distribution_binomial", {"trials": 9, "p": 0.3}, stats.binom(9, 0.3)),
        ("distribution_binomial_ex", {"trials": 100_000, "p": 0.7}, stats.binom(100_000, 0.7)),
        *[("distribution_poisson", {"rate": rate}, stats.poisson(rate)) for rate in (0.4, 15, 40, 1e6)],
        *[
            ("distribution_gamma", {"alpha": alpha, "beta": 4}, stats.gamma(alpha, scale=0.25))
            for alpha in (0.2, 1, 50)
        ],
    ],
)
def test_distribution(op, attributes, distribution, dtype, device):
    sample = getattr(ops, op)(shape=[COUNT], dtype=dtype, **attributes, device=device)
    assert sample.dtype == dtype
    assert_follows(sample, distribution)


@pytest.mark.parametrize(
    ("op", "attributes", "distribution"),
    [
        ("distribution_gaussian", {"stddev": 2}, lambda x: stats.norm(x, 2)),
        ("distribution_lognormal", {}, lambda x: stats.lognorm(1, scale=np.exp(x))),
        ("distribution_truncated", {}, lambda x: stats.truncnorm(-2, 2, x)),
        ("distribution_bernoulli", {}, stats.bernoulli),
        ("distribution_binomial_ex", {"trials": 30}, lambda x: stats.binom(30, x)),
        ("random_gamma", {"sample_shape": []}, stats.gamma),
        ("random_poisson", {"sample_shape": []}, stats.poisson),
    ],
)
def test_an_input_gives_each_elements_parameter(op, attributes, distribution, device):
    parameters = [0.2, 0.7]
    sample = getattr(ops, op)(np.tile(np.float32(parameters), [COUNT, 1]), **attributes, device=device).numpy()
    for column, parameter in zip(sample.T, parameters, strict=True):
        assert_follows(column, distribution(parameter))


def test_with_an_input_four_transforms_draw_nothing(device):
    x, u = np.array([-1, 0, 0.5, 2.5, 9]), np.array([0, 0.5, 0.99])
    close = np.testing.assert_allclose
    close(ops.distribution_exponential(x, rate=2, device=device), x.clip(0) / 2)
    close(ops.distribution_exponential_inverse(u, rate=2, device=device), stats.expon(scale=0.5).ppf(u))
    close(ops.distribution_poisson(x, rate=3, device=device), [0, 0, 0, *special.gammaincc([2, 9], 3)])
    close(ops.distribution_gamma(x, alpha=2, beta=3, device=device), stats.gamma(2, scale=1 / 3).cdf(x))


def test_binomial_takes_a_probability_for_each_trial(device):
    sample = ops.distribution_binomial(np.float32([0.1, 0.5, 1]), shape=[COUNT], device=device).numpy()
    assert_counts_fit(np.bincount(sample.astype(int))[1:], [0.45, 0.5, 0.05])


@pytest.mark.parametrize(
    ("op", "attributes", "kept", "dropped"),
    [("dropout_unscaled", {}, 3, 0), ("dropout_inverted", {}, 4, 0), ("dropout", {}, 4, 0),
     ("alpha_dropout", {"a": 2, "b": 1, "alpha": -4}, 7, -7)],
)  # fmt: skip
def test_dropout(op, attributes, kept, dropped, device):
    sample = getattr(ops, op)(np.full(COUNT, 3, "f"), p=0.75, **attributes, device=device).numpy()
    assert set(sample) == {kept, dropped}
    assert_follows(sample == kept, stats.bernoulli(0.75))


def test_dropout_shares_its_mask_along_a_noise_shapes_ones(device):
    sample = ops.dropout(np.ones([50, 40], "f"), p=0.5, noise_shape=[50, 1], device=device).numpy()
    assert (sample == sample[:, :1]).all()
    assert set(sample[:, 0]) == {0, 2}


def test_probabilistic_merge(device):
    assert_follows(
        ops.probabilistic_merge(np.zeros(COUNT), np.ones(COUNT), threshold=0.2, device=device), stats.bernoulli(0.2)
    )


def test_choice_gives_the_last_value_what_is_left(device):
    sample = ops.choice(np.int8([7, 5, 9, 3]), [0.1, 0, 0.5, 0.2], shape=[COUNT], device=device).numpy()
    assert 5 not in sample
    assert_counts_fit([np.sum(sample == value) for value in (7, 9, 3)], [0.1, 0.5, 0.4])


def test_multinomial(device):
    logits = np.float32([[0, 1, 2, -np.inf], [3, 3, 2, -np.inf]])
    sample = ops.random_multinomial(logits, samples=COUNT, batch_axis=0, device=device).numpy()
    for row, each in zip(sample, logits, strict=True):
        assert_counts_fit(np.bincount(row), special.softmax(each[:3].astype(float)))


def test_uniform_integers_and_halves_stay_below_the_upper_end(device):
    assert_follows(ops.randomuniform(shape=[COUNT], low=-3, high=4, dtype="int8", device=device), stats.randint(-3, 4))
    assert ops.randomuniform(shape=[COUNT], dtype="float16", device=device).numpy().max() < 1


def test_every_permutation_is_equally_likely(device):
    orders = [tuple(ops.random_shuffle(np.arange(4), device=device).tolist()) for _ in range(4800)]
    assert_counts_fit([orders.count(order) for order in set(orders)], [1 / 24] * 24)
    long = ops.random_permutation(count=COUNT, device=device).numpy()
    np.testing.assert_array_equal(np.sort(long), np.arange(COUNT))
    assert abs(stats.spearmanr(long, np.arange(COUNT)).statistic) < 0.02


def test_a_crop_comes_from_every_place_alike(device):
    x = np.arange(20).reshape(4, 5)
    crops = np.array([ops.random_crop(x, shape=[3, 3], device=device).numpy() for _ in range(1200)])
    assert (crops - crops[:, :1, :1] == x[:3, :3]).all()
    assert_counts_fit(np.unique(crops[:, 0, 0], return_counts=True)[1], [1 / 6] * 6)


def test_a_seed_repeats_the_stream_and_each_run_advances_it(device):
    def two_draws(seed):
        ndgraph.seed(seed)
        return [ops.random_normal(shape=[5], device=device).tolist() for _ in range(2)]

    first, second = two_draws(7)
    assert first != second
    assert two_draws(7) == [first, second] != two_draws(8)


def test_nd4js_generator_gives_nd4js_streams(device):
    """The expected values are those of ND4J 1.0.0-M2.1."""

    def seeded(op, inputs, **arguments):
        ndgraph.seed(12345, generator="nd4j")
        return ndgraph.execute(op, inputs, **arguments, device=device)[0].numpy()

    ones = np.ones(8, "f")
    assert (
        seeded("randomuniform", [[40]], targs=[0, 1])[:3].tolist()
        == np.float32([0.67935026, 0.35508692, 0.84278929]).tolist()
    )
    assert ops.randomuniform(shape=[1], device=device).item() == (0x8937A278 >> 9) / 2**23
    assert seeded("randomuniform", [[8]], iargs=[9], targs=[0, 3]).tolist() == [2, 1, 2, 0, 2, 0, 1, 2]
    assert seeded("random_bernoulli", [[8]], targs=[0.6]).tolist() == [0, 1, 0, 1, 0, 1, 1, 0]
    assert seeded("dropout_unscaled", [ones], targs=[0.6]).tolist() == [0, 1, 0, 1, 0, 1, 1, 0]
    assert (seeded("dropout", [ones], iargs=[12345], targs=[0.6]) > 0).tolist() == [1, 0, 0, 0, 0, 1, 1, 0]
    close = np.testing.assert_allclose
    close(seeded("randomuniform", [[2]], iargs=[5, 7], targs=[0, 1]), [0.0942, 0.6771], atol=1e-4)
    close(seeded("random_exponential", [[2]], targs=[2]), [0.1933, 0.5177], atol=1e-4)
    close(
        seeded("random_normal", [[5]], targs=[0, 1]),
        [0.2700407, -0.4317462, -0.2176953, 0.8368425, -1.372714],
        atol=1e-6,
    )


def test_a_transform_refuses_inputs_that_it_does_not_take():
    with pytest.raises(ndgraph.Error, match="expected at most 0 inputs, got 1"):
        ops.distribution_uniform(np.ones(3))
    with pytest.raises(ndgraph.Error, match="attribute 'p': expected 0 to 1, got 2"):
        ops.dropout(np.ones(3), p=2)


def test_the_seed_ops_restart_and_report_the_stream(device):
    ndgraph.seed(11)
    first = ops.random_normal(shape=[9], device=device).tolist()
    ops.set_seed(seed=11)
    assert (ops.get_seed().item(), ops.random_normal(shape=[9], device=device).tolist()) == (11, first)
