"""Jobs that are larger than the GPU's cap."""

import numpy as np
import pytest
from scipy import sparse

import ndgraph
from ndgraph import ops

POLICIES = ["lru", "lfu", "fewest_evictions"]


@pytest.fixture(autouse=True)
def lifted():
    ndgraph.set_memory_cap(1, "cuda")  # Whatever earlier tests left goes to the host.
    ndgraph.set_memory_cap(None, "cuda")
    yield
    ndgraph.set_memory_cap(None, "cuda")
    ndgraph.set_eviction_policy("lru")


def in_a_quarter(job, policy):
    """The job's results with no cap, and with one of a quarter of what it then took."""
    held = ndgraph.memory_use("cuda").live
    uncapped = job()
    cap = held + (ndgraph.memory_use("cuda").peak - held) // 4
    ndgraph.set_eviction_policy(policy)
    ndgraph.set_memory_cap(cap, "cuda")
    evictions = ndgraph.memory_use("cuda").evictions
    capped = job()
    use = ndgraph.memory_use("cuda")
    assert use.evictions > evictions
    assert max(use.peak, use.live) <= cap
    return uncapped, capped


def deep_network(**options):
    random = np.random.default_rng(0)
    builder = ndgraph.Builder()
    hidden = builder.placeholder("x", [None, 2048])
    for layer in range(32):
        weights = builder.variable(f"w{layer}", random.standard_normal([2048, 2048], np.float32) / 64)
        hidden = ops.layer_norm(hidden + ops.relu(hidden @ weights + 0.1), np.ones(2048, np.float32), axes=[1])
    graph = builder.build({"y": hidden}, losses=ops.reduce_mean(ops.sin(hidden)), device="cuda", **options)
    return graph, {"x": random.standard_normal([256, 2048], np.float32)}


@pytest.mark.parametrize("policy", POLICIES)
def test_eager_ops(policy):
    def job():
        ndgraph.seed(1)
        matrix = ndgraph.asarray(sparse.random_array((4096, 4096), density=0.01, rng=0), np.float32, "cuda")
        arrays = [ops.randomuniform(shape=[4096, 1024], device="cuda") for _ in range(24)]
        for turn in range(72):
            arrays[turn % 24] = ops.sin(matrix @ arrays[turn * 7 % 24] / 20 + arrays[(turn + 1) % 24])
        return np.stack([each.numpy() for each in arrays])

    np.testing.assert_allclose(*in_a_quarter(job, policy), atol=1e-5)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_graph_goes_node_by_node_and_comes_back(policy):
    graph, feeds = deep_network()
    uncapped, capped = in_a_quarter(lambda: [graph.run(feeds)["y"].numpy() for _ in range(3)], policy)
    np.testing.assert_allclose(capped, uncapped, atol=1e-4)
    assert "unplanned" in {step.kernel for step in graph.profile(feeds)}
    ndgraph.set_memory_cap(None, "cuda")
    assert "unplanned" not in {step.kernel for step in graph.profile(feeds)}


def test_training():
    graph, feeds = deep_network()

    def job():
        trainer = ndgraph.Trainer(graph, ndgraph.training.Nesterovs(0.1, 0.9))
        return [trainer.step(feeds) for _ in range(3)]

    np.testing.assert_allclose(*in_a_quarter(job, "lru"), atol=1e-5)


def test_a_sparse_product_goes_in_pieces_if_its_workspace_does_not_fit():
    a = sparse.random_array((2000, 2000), density=0.05, format="csr", rng=0)
    matrix = ndgraph.asarray(a, device="cuda")
    ndgraph.set_memory_cap(ndgraph.memory_use("cuda").live + (160 << 20), "cuda")
    assert abs((matrix @ matrix).to_scipy() - a @ a).max() < 1e-12


def test_a_trim_frees_an_idle_graphs_arena():
    """A plan's first run is observed, its second is captured, and later ones are replays."""
    graph, feeds = deep_network(precision="float16")
    expected = graph.run(feeds)["y"].numpy()
    ndgraph.trim_memory("cuda")
    weights_alone = ndgraph.memory_use("cuda").live
    for runs, devices in [(1, ["cuda"]), (2, ["cuda"]), (4, ["cuda"]), (4, [])]:
        for _ in range(runs):
            np.testing.assert_array_equal(graph.run(feeds)["y"], expected)
        assert ndgraph.memory_use("cuda").live > weights_alone
        ndgraph.trim_memory(*devices)
        use = ndgraph.memory_use("cuda")
        assert (use.live, use.cached) == (weights_alone, 0)


def test_an_array_that_bounces_gets_one_warning():
    array = ops.fill(shape=[1000], value=0, device="cuda")
    with pytest.warns(RuntimeWarning, match="4000 bytes has gone back and forth") as warnings:  # noqa: PT031
        for turn in range(60):
            ops.add(array, 1, out=array, device=["cpu", "cuda"][turn % 2])
    assert len(warnings) == 1
    assert array.tolist() == [60] * 1000
