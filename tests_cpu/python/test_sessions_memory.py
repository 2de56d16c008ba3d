"""Memory stays flat over many tokens and many sessions. NDGRAPH_TEST_LARGE=1 makes them 100,000 and 10,000."""

import gc
import os
from pathlib import Path

import numpy as np
import pytest

import ndgraph
from decoders import VOCABULARY
from stepping import Texts, graph_of, source_of, tokens
from systems import needs_real_linux

IS_LARGE = bool(os.environ.get("NDGRAPH_TEST_LARGE"))
MIB = 1 << 20
# Only the large runs measure the process, since only then would a small leak stand out from the allocator's changes.
pytestmark = [needs_real_linux] if IS_LARGE else []
# These styles take the fast path, and the last does not.
styles = pytest.mark.parametrize("style", ["genai", "llama", "merged", "unmatched"])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def assert_flat(work, count, device):
    """The same work is done so many times, after it has made its plans."""
    for _ in range(3):
        work()
    gc.collect()
    live, resident = ndgraph.memory_use(device).live, resident_bytes() if IS_LARGE else 0
    for _ in range(count):
        work()
    gc.collect()
    assert ndgraph.memory_use(device).live <= live
    if IS_LARGE:
        assert resident_bytes() < resident + 2 * MIB


@styles
def test_memory_is_flat_over_many_tokens(style, device):
    graph = graph_of(style, device)
    session = graph.session()

    def hundred_tokens():
        given = ndgraph.generate(graph, [1, 2], max_tokens=100, top_k=20, session=session, feeds=source_of(style))
        assert len(list(given)) == 100
        session.truncate(5)

    assert_flat(hundred_tokens, 1000 if IS_LARGE else 5, device)


@styles
def test_memory_is_flat_over_many_sessions(style, device):
    graph = graph_of(style, device)

    def two_sessions():
        session = graph.session(capacity=64)
        session.run({"input_ids": tokens(1, 5)} | source_of(style))
        session.copy().run({"input_ids": [[3]]})

    assert_flat(two_sessions, 5000 if IS_LARGE else 50, device)


@pytest.mark.parametrize("style", ["genai", "llama", "gpt2", "standard", "merged"])
def test_later_steps_keep_no_more_memory_and_never_copy_a_cache(style, device):
    """One layer's keys are 200 KB or more, so a copy of them would show in the peak."""
    texts = Texts(style, device, 8, capacity=256).advance(200, 1, 1, 1)
    feeds, out = {"input_ids": tokens(8, 1)}, {"logits": np.zeros([8, 1, VOCABULARY], np.float32)}
    texts.session.run(feeds, out=out)
    ndgraph.set_memory_cap(None, device)  # The peak counts from here.
    before = ndgraph.memory_use(device).live
    for _ in range(40):
        texts.session.run(feeds, out=out)
    after = ndgraph.memory_use(device)
    assert after.live <= before
    assert after.peak - before < 50_000
