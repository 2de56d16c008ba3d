"""generate chooses the tokens that ONNX Runtime's logits call for."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from decoders import STYLES, VOCABULARY, StateWriter, lstm
from onnx_writer import load
from stepping import RAGGED_STYLES, Texts, assert_greedy, graph_of, logits_of, source_of, tokens

every_style = pytest.mark.parametrize("style", STYLES)
main_styles = pytest.mark.parametrize("style", ["genai", "llama", "merged", "unmatched"])
PROMPT = tokens(5).tolist()


def generated(style, device, prompt=PROMPT, max_tokens=12, **options):
    rows = range(len(prompt)) if isinstance(prompt[0], list) else [0]
    graph = graph_of(style, device, optimize=options.pop("optimize", True))
    return list(ndgraph.generate(graph, prompt, max_tokens=max_tokens, feeds=source_of(style, rows), **options))


def rows_of(steps):
    return [[token for token in row if token is not None] for row in zip(*steps, strict=True)]


@every_style
@pytest.mark.parametrize("length", [1, 5])
@pytest.mark.parametrize("optimize", [True, False])
def test_the_likeliest_tokens_are_chosen(style, length, optimize, device):
    chosen = generated(style, device, PROMPT[:length], optimize=optimize)
    assert [type(token) for token in chosen] == [int] * 12
    assert_greedy(style, PROMPT[:length], chosen)


@main_styles
@pytest.mark.parametrize(("length", "count"), [(250, 12), (700, 3)])
def test_a_long_text_outgrows_its_first_cache(style, length, count, device):
    prompt = tokens(length).tolist()
    assert_greedy(style, prompt, generated(style, device, prompt, count))


@every_style
def test_each_sequence_of_a_batch_is_as_it_is_alone(style, device):
    lengths = [6, 1, 9] if style in RAGGED_STYLES else [4, 4, 4]
    prompts = [tokens(length, seed=row).tolist() for row, length in enumerate(lengths)]
    steps = generated(style, device, prompts)
    assert np.shape(steps) == (12, 3)
    for row, chosen in enumerate(rows_of(steps)):
        assert_greedy(style, prompts[row], chosen, row)


@pytest.mark.parametrize("style", ["merged", "gpt2"])
def test_a_graph_with_no_mask_or_no_positions_refuses_prompts_of_different_lengths(style, device):
    with pytest.raises(ndgraph.Error, match="expected sequences of one length"):
        generated(style, device, [[1, 2, 3], [4]])


@main_styles
def test_a_stop_token_is_the_last(style, device):
    whole = generated(style, device)
    end = whole.index(whole[6]) + 1
    for stop in (whole[6], [VOCABULARY + 1, whole[6]]):
        assert generated(style, device, stop=stop) == whole[:end]
    assert generated(style, device, stop=whole[0]) == whole[:1]


@main_styles
def test_the_sequences_of_a_batch_end_one_by_one(style, device):
    prompts = tokens(3, 4).tolist()
    whole = rows_of(generated(style, device, prompts))
    stop = [whole[0][1], whole[1][7], whole[2][4]]
    expected = [row[: 1 + min(row.index(token) for token in stop if token in row)] for row in whole]
    session = graph_of(style, device).session()
    steps = generated(style, device, prompts, stop=stop, session=session)
    assert rows_of(steps) == expected
    assert len(steps) == max(map(len, expected))
    assert session.lengths == [4 + len(row) for row in expected]


@every_style
def test_a_session_holds_the_text_and_goes_on_from_it(style, device):
    texts = Texts(style, device)
    for prompt in (PROMPT, [7], [8, 9, 10]):
        chosen = generated(style, device, prompt, 4, session=texts.session)
        assert_greedy(style, texts.texts[0] + prompt, chosen)
        texts.texts[0] += prompt + chosen
        texts.check_lengths()
    texts.copy().advance(1)
    for length in (20, 19, 7):
        texts.truncate(length)
        texts.copy().advance(2)
    assert_greedy(style, [*texts.advance(1).texts[0], 3], generated(style, device, [3], session=texts.session))


@pytest.mark.parametrize("style", RAGGED_STYLES)
def test_a_batch_goes_on_after_its_sequences_have_ended_apart(style, device):
    texts = Texts(style, device, 3)
    for turn, lengths in enumerate([(5, 2, 3), (1, 4, 2), (2, 2, 2)]):
        prompts = [tokens(length, seed=turn).tolist() for length in lengths]
        steps = generated(style, device, prompts, 6, stop=range(12), session=texts.session)
        for text, prompt, chosen in zip(texts.texts, prompts, rows_of(steps), strict=True):
            assert_greedy(style, text + prompt, chosen)
            text += prompt + chosen
    texts.advance(1)


@main_styles
def test_tokens_are_made_as_they_are_asked_for(style, device):
    texts = Texts(style, device)
    graph = graph_of(style, device)
    stream = ndgraph.generate(graph, PROMPT, max_tokens=500, session=texts.session, feeds=source_of(style))
    texts.texts = [[*PROMPT, next(stream), next(stream)]]
    del stream
    texts.check_lengths()
    texts.advance(1)


@main_styles
def test_generation_stops_with_an_error_at_the_capacity(style, device):
    texts = Texts(style, device, capacity=9)
    with pytest.raises(ndgraph.Error, match="its capacity is 9"):
        generated(style, device, tokens(9).tolist(), session=texts.session)
    assert texts.session.length == 0
    texts.texts = [PROMPT + generated(style, device, max_tokens=4, session=texts.session)]
    with pytest.raises(ndgraph.Error, match="its capacity is 9"):
        generated(style, device, [1], session=texts.session)
    texts.check_lengths()
    texts.truncate(8)
    texts.advance(1)


@main_styles
def test_a_bad_prompt_leaves_the_session_whole(style, device):
    texts = Texts(style, device)
    texts.texts = [PROMPT + generated(style, device, session=texts.session)]
    for prompt in ([1, VOCABULARY, 2], [1, 2, VOCABULARY]):
        with pytest.raises(ndgraph.Error, match=str(VOCABULARY)):
            generated(style, device, prompt, session=texts.session)
        texts.check_lengths()
    texts.advance(1)


def test_a_cancelled_generation_can_go_on(device):
    stream, limit = ndgraph.generate(graph_of("llama", device), PROMPT, max_tokens=12, top_k=9, seed=1), ndgraph.Limit()
    limit.cancel()
    chosen = []
    for _ in range(12):
        with pytest.raises(ndgraph.Error, match="cancelled"), limit:
            next(stream)
        chosen.append(next(stream))
    assert chosen == generated("llama", device, top_k=9, seed=1)


@main_styles
def test_threads_generate_from_one_model(style, device):
    def sample(seed):
        return generated(style, device, tokens(2 + seed).tolist(), 30, temperature=1, seed=seed)

    alone = list(map(sample, range(8)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sample, range(8))) == alone


def chances(logits, temperature=1.0, top_k=None, top_p=1.0):
    """These are transformers' steps, in its order."""
    order = np.argsort(-logits, kind="stable")[:top_k]
    weights = np.exp((logits[order].astype(np.float64) - logits.max()) / temperature)
    weights[np.cumsum(weights) - weights >= top_p * weights.sum()] = 0
    return np.bincount(order, weights / weights.sum(), len(logits))


def assert_drawn_from(drawn, expected):
    """The limit is five deviations above the mean of Pearson's statistic. Rare tokens are counted together."""
    counts, means = np.bincount(np.ravel(drawn), minlength=len(expected)), expected * np.size(drawn)
    assert not counts[expected == 0].any()
    bins = np.where(means >= 10, np.arange(len(means)), means.argmax() if means[means < 10].sum() < 10 else len(means))
    counts, means = (np.bincount(bins, each)[np.unique(bins)] for each in (counts, means))
    assert ((counts - means) ** 2 / means).sum() < len(means) + 5 * np.sqrt(2 * len(means))


SAMPLINGS = [
    {"temperature": 1.0},
    {"temperature": 0.4},
    {"temperature": 3.0},
    {"top_k": 5},
    {"top_p": 0.6},
    {"temperature": 0.5, "top_p": 0.8},
    {"temperature": 2.0, "top_k": 10, "top_p": 0.7},
    {"top_k": 1_000_000},
]


@pytest.mark.parametrize("options", SAMPLINGS, ids=str)
def test_the_rows_of_a_batch_are_drawn_apart(options, device):
    drawn = [generated("llama", device, [PROMPT] * 500, 1, seed=seed, **options) for seed in range(8)]
    assert_drawn_from(drawn, chances(logits_of("llama", PROMPT)[-1], **options))


def constant_model(logits, device):
    """Whatever the text is, it gives these logits."""
    w = StateWriter()
    ids, count = w.input("input_ids", ["batch", "time"], np.int64), w.input("count", [1])
    shape = w.Concat(w.Shape(ids), [len(logits)], axis=0)
    w.output(w.Expand(np.float32(logits), shape), "logits", ["batch", "time", len(logits)])
    w.output(w.Add(count, 1.0), "new_count", [1])
    return load(w.finished(), device=device)


@pytest.mark.parametrize("options", SAMPLINGS, ids=str)
def test_the_steps_are_drawn_apart_from_a_large_vocabulary(options, device):
    logits = 4 * np.random.default_rng(0).standard_normal(5003, np.float32) + 100
    logits[::7] = -np.inf
    steps = ndgraph.generate(constant_model(logits, device), [[0]] * 4, max_tokens=500, seed=0, **options)
    assert_drawn_from(list(steps), chances(logits, **options))


@pytest.mark.parametrize("place", [0, 2500, 5002])
def test_of_equal_logits_the_first_is_the_likeliest(place, device):
    logits = np.full(5003, -3.0)
    logits[[place, 5002]] = -2
    assert list(ndgraph.generate(constant_model(logits, device), [0], max_tokens=2)) == [place] * 2


@pytest.mark.parametrize(
    "options", [{"temperature": 0}, {"temperature": 1e-30}, {"top_k": 1}, {"top_p": 1e-9}, {"seed": 3}], ids=str
)
def test_sampling_at_its_limits_is_greedy(options, device):
    assert_greedy("llama", PROMPT, generated("llama", device, **options))


@main_styles
def test_a_sampled_token_is_the_one_that_is_read_next(style, device):
    chosen = generated(style, device, max_tokens=40, top_k=3, seed=0)
    logits = logits_of(style, PROMPT + chosen)[len(PROMPT) - 1 : -1]
    ranks = (logits > logits[np.arange(40), chosen, None]).sum(axis=1)
    assert set(ranks) == {0, 1, 2}


def test_a_seed_repeats_a_text(device):
    def sample(**options):
        return generated("llama", device, max_tokens=20, temperature=1, **options)

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    ndgraph.seed(5)
    first, second = sample(), sample()
    ndgraph.seed(5)
    assert sample() == first != second


def test_no_tokens_may_be_asked_for(device):
    assert generated("llama", device, max_tokens=0) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt_ids": []}, "prompt.*expected one token or more"),
        ({"prompt_ids": [[1], []]}, "prompt.*expected one token or more"),
        ({"prompt_ids": [1, -1]}, "prompt.*got -1"),
        ({"prompt_ids": [1.5]}, "prompt_ids: expected"),
        ({"prompt_ids": "Hello"}, "prompt_ids: expected"),
        ({"max_tokens": -1}, "max_tokens: expected"),
        ({"temperature": -1}, "temperature: expected"),
        ({"temperature": float("nan")}, "temperature: expected"),
        ({"top_k": -1}, "top_k: expected"),
        ({"top_p": 0}, "top_p: expected"),
        ({"top_p": 1.5}, "top_p: expected"),
        ({"seed": "lucky"}, "seed: expected"),
        ({"stop": [-2]}, "stop: expected"),
        ({"session": "mine"}, "session: expected"),
        ({"feeds": {"input_ids": [[1]]}}, "feeds: expected"),
        ({"feeds": {"absent": 1}}, "absent"),
    ],
    ids=str,
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ndgraph.Error, match=message):
        list(ndgraph.generate(graph_of("llama", "cpu"), **{"prompt_ids": PROMPT, "max_tokens": 3} | options))


def test_a_session_must_be_of_the_same_graph_and_batch():
    session = graph_of("llama", "cpu").session()
    with pytest.raises(ndgraph.Error, match="session"):
        list(ndgraph.generate(graph_of("genai", "cpu"), PROMPT, max_tokens=1, session=session))
    session.run({"input_ids": tokens(2, 3)})
    with pytest.raises(ndgraph.Error, match="expected the session's 2 sequences, got 1"):
        list(ndgraph.generate(graph_of("llama", "cpu"), PROMPT, max_tokens=1, session=session))


def test_a_graph_that_is_no_language_model_is_refused():
    with pytest.raises(ndgraph.Error, match="expected a graph with the input 'input_ids'"):
        ndgraph.generate(load(lstm()), PROMPT, max_tokens=1)
