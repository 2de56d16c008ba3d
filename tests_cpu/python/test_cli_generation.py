"""The commands `generate` and `bench --decode`."""

import json
import re
import subprocess

import numpy as np
import pytest

import ndgraph
from ndgraph import ops
from test_cli import PROGRAM, fail, succeed


@pytest.fixture
def model(tmp_path):
    """The likeliest token is the sum of all those before it and of `step`, modulo 11. This gives the arguments."""
    builder = ndgraph.Builder()
    sums = builder.placeholder("total", [None, 1], np.int64) + ops.running_sum(
        builder.placeholder("input_ids", [None, None], np.int64)
    )
    logits = ops.onehot(ops.floormod(sums + builder.placeholder("step", [], np.int64), 11), depth=11)
    builder.build([logits.named("logits"), sums[:, -1:].named("next")]).save(tmp_path / "model.fb")
    np.save(tmp_path / "step.npy", 0)
    return [tmp_path / "model.fb", "--state", "total=next", "--input", f"step={tmp_path / 'step.npy'}"]


def test_generate_prints_a_line_for_each_step(model, tmp_path, device):
    command = ["generate", *model, "--device", device, "--prompt", "1,2"]
    assert succeed(*command, "--max-tokens", "4") == "3\n6\n1\n2\n"
    assert succeed(*command, "--prompt", "2,4", "--stop", "10,1") == "3 6\n6 1\n1 -\n"
    np.save(tmp_path / "step.npy", 1)
    assert succeed(*command, "--max-tokens", "3", "--no-optimize") == "4\n8\n5\n"


@pytest.mark.parametrize("options", [{"temperature": 0.5}, {"top_k": 3}, {"top_p": 0.7}])
def test_generate_samples_as_python_does(model, options, device):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    printed = succeed("generate", *model, "--device", device, "--prompt", "1,2", "--seed", "7", *flags)
    graph = ndgraph.load(model[0], device)
    session = graph.session({"total": "next"})
    expected = ndgraph.generate(graph, [1, 2], seed=7, session=session, feeds={"step": 0}, **options)
    assert [int(each) for each in printed.split()] == list(expected)
    assert printed != succeed("generate", *model, "--prompt", "1,2")


def test_generate_streams_and_ends_when_its_reader_leaves(model):
    command = [PROGRAM, "generate", *model, "--prompt", "1,2", "--max-tokens", str(10**12)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "3\n"
        process.stdout.close()
        assert process.wait(60) != 0


def test_bench_gives_the_rates_of_the_prompt_and_the_tokens(model, device):
    command = ["bench", "--decode", *model, "--device", device, "--runs", "2", "--prompt-length", "5", "--tokens", "7"]
    figures = json.loads(succeed(*command, "--batch", "3", "--json"))
    assert [figures[key] for key in ("runs", "batch", "prompt_length", "tokens")] == [2, 3, 5, 7]
    assert figures["prompt_tokens_per_second"] == pytest.approx(3 * 5 * 1000 / figures["prompt_ms"])
    assert figures["tokens_per_second"] == pytest.approx(3 * 1000 / figures["token_ms"])
    assert re.search(r"prompt: 5 tokens in .* tokens/s\ndecode: 7 tokens at .* tokens/s\n", succeed(*command))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate"], "--prompt is required"),
        (["generate", "--prompt", "hello"], "--prompt: expected token ids such as 1,2,3, got 'hello'"),
        (["generate", "--prompt", "1,,2"], "--prompt: expected token ids"),
        (["generate", "--prompt", "1", "--stop", "1.5"], "--stop: expected token ids"),
        (["generate", "--prompt", "1", "--state", "past"], "--state: expected INPUT=OUTPUT, got 'past'"),
        (["generate", "--prompt", "1", "--cache-dtype", "half"], "--cache-dtype: expected a dtype"),
        (["generate", "--prompt", "1", "--temperature", "-1"], "temperature"),
        (["generate", "--prompt", "1", "--timeout", "0"], "deadline"),
        (["generate", "--prompt", "1,2,3", "--capacity", "2"], "capacity"),
        (["bench"], "--state requires --decode"),
        (["bench", "--decode", "--profile"], "excludes"),
        (["bench", "--decode", "--tokens", "0"], "--tokens"),
    ],
)
def test_mistakes_are_named(model, arguments, message):
    assert message in fail(*arguments, *model)
