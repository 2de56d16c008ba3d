"""A session of a decoder gives what ONNX Runtime gives for each sequence alone, with the state passed by hand."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgraph
from decoders import HEAD, KEY_HEADS, LAYERS, POSITIONS, STYLES, VOCABULARY, llama
from onnx_runtime import assert_same
from onnx_writer import load
from stepping import RAGGED_STYLES, Texts, graph_of, logits_of, padded, run_by_hand, source_of, tokens

every_style = pytest.mark.parametrize("style", STYLES)
ragged_styles = pytest.mark.parametrize("style", RAGGED_STYLES)
main_styles = pytest.mark.parametrize("style", ["genai", "llama", "merged", "unmatched"])


@every_style
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("optimize", [True, False])
def test_steps_give_the_results_of_passing_the_state_by_hand(style, rows, optimize, device):
    Texts(style, device, rows, optimize=optimize).advance(7, 1, 1, 4, 1)


@every_style
def test_each_layer_appends_to_its_cache_in_place(style, device):
    texts = Texts(style, device).advance(3)
    steps = texts.session.profile({"input_ids": [[7]]})
    assert len({step.node for step in steps if step.op == "cached_attention"}) == (
        0 if style == "unmatched" else LAYERS
    )
    texts.texts[0].append(7)
    texts.advance(1)


@pytest.mark.parametrize(
    "names",
    [
        ("past_key_values.{}.{}", "present_key_values.{}.{}"),
        ("past_{1}_{0}", "present_{1}_{0}"),
        ("past.{}.{}", "present.{}.{}"),
    ],
)
def test_the_usual_names_of_caches_are_found(names, device):
    session, text = load(llama(names=names), device=device).session(), tokens(1, 4)
    session.run({"input_ids": text[:, :3]})
    assert_same(session.run({"input_ids": text[:, 3:]})["logits"], logits_of("llama", text[0])[None, 3:], 1e-4)


def test_other_names_must_be_given(device):
    graph, text = load(llama(names=("a{}{}", "b{}{}")), device=device), tokens(1, 4)
    with pytest.raises(ndgraph.Error, match="`state` must name some"):
        graph.session()
    session = graph.session({each.name: f"b{each.name[1:]}" for each in graph.inputs[3:]})
    session.run({"input_ids": text[:, :3]})
    assert_same(session.run({"input_ids": text[:, 3:]})["logits"], logits_of("llama", text[0])[None, 3:], 1e-4)


@every_style
def test_the_state_can_be_read_and_fed_to_another_session(style, device):
    texts = Texts(style, device).advance(5, 1)
    state, expected = texts.session.state(), run_by_hand(style, texts.texts[0])[1]
    texts.advance(2)
    for name, cache in expected.items():
        assert_same(state[name], cache, 1e-4)
    restored = Texts(style, device)
    restored.texts = [texts.texts[0][:6]]
    restored.step(tokens(1, 1), **state)
    restored.advance(1, 3)


@main_styles
def test_a_cache_can_be_asked_for_as_an_output(style, device):
    texts = Texts(style, device).advance(4)
    name = "1.decoder.value" if style == "merged" else "1.value"
    results = texts.session.run({"input_ids": [[7]]}, [f"present.{name}", "logits"])
    texts.check(np.array([[7]]), results["logits"])
    expected = run_by_hand(style, texts.texts[0])[1][f"past_key_values.{name}"]
    texts.truncate(2)
    texts.advance(3)
    assert_same(results[f"present.{name}"], expected, 1e-4)


@ragged_styles
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("optimize", [True, False])
def test_sequences_of_different_lengths_are_as_each_alone(style, side, optimize, device):
    texts = Texts(style, device, 3, optimize=optimize)
    for seed, counts in enumerate([(7, 2, 4), (1, 1, 1), (1, 0, 1), (2, 5, 0), (1, 1, 1)]):
        texts.step(*padded(counts, side, seed))
    texts.truncate(9)
    texts.advance(1, 2)


@pytest.mark.parametrize(("style", "side"), [("genai", "right"), ("llama", "left"), ("standard", "left")])
def test_a_mask_may_have_the_earlier_tokens_too(style, side, device):
    texts = Texts(style, device, 2)
    ids, mask = padded((5, 2), side)
    texts.step(ids, mask)
    for seed in range(3):
        ones = np.ones([2, 1], np.int64)
        mask = np.hstack([mask, ones] if side == "left" else [ones, mask])
        texts.step(tokens(2, 1, seed=seed), attention_mask=mask)


@pytest.mark.parametrize("style", ["llama", "standard"])
def test_positions_that_are_fed_are_used(style, device):
    """Rotary attention sees only distances, so a shift of all the positions changes nothing, and a gap does."""
    texts = Texts(style, device)
    texts.step(tokens(1, 4), position_ids=[[10, 11, 12, 13]])
    apart = texts.session.copy().run({"input_ids": [[7]], "position_ids": [[40]]})["logits"]
    texts.step(np.array([[7]]), position_ids=[[14]])
    assert np.abs(np.asarray(apart) - logits_of(style, texts.texts[0])[-1]).max() > 0.01


@every_style
def test_a_session_is_cut_back_to_a_prefix(style, device):
    texts = Texts(style, device, 2).advance(9, 1, 1)
    for length in (11, 10, 4, 1, 0):
        texts.truncate(length)
        texts.advance(2, 1)


@every_style
def test_a_copy_goes_its_own_way(style, device):
    first = Texts(style, device, 2).advance(6, 1)
    second = first.copy()
    first.truncate(3)
    first.advance(2, 5)
    second.advance(1)
    third = second.copy()
    del second
    third.advance(1, 2)
    first.advance(1)


@every_style
def test_a_reset_forgets_the_steps_and_the_batch(style, device):
    texts = Texts(style, device, 3).advance(6, 1)
    texts.reset(rows=2)
    assert texts.session.lengths == []
    texts.advance(2, 1)


def test_a_reset_forgets_the_encoders_result(device):
    texts = Texts("merged", device).advance(2, 1)
    texts.session.reset()
    with pytest.raises(ndgraph.Error, match="encoder_"):
        texts.session.run({"input_ids": [[1]]})
    texts.session.run({"input_ids": [[1]]} | source_of("merged", [5]))
    assert_same(texts.session.run({"input_ids": [[2]]})["logits"], logits_of("merged", [1, 2], 5)[None, 1:], 1e-4)


@every_style
def test_going_past_the_capacity_leaves_the_session_whole(style, device):
    texts = Texts(style, device, 2, capacity=10)
    for count, too_many in [(7, 11), (2, 4), (1, 2)]:
        with pytest.raises(ndgraph.Error, match="length of 11, and its capacity is 10"):
            texts.advance(too_many)
        texts.check_lengths()
        texts.advance(count)
    with pytest.raises(ndgraph.Error, match="its capacity is 10"):
        texts.copy().advance(1)
    texts.truncate(9)
    texts.advance(1)


@main_styles
def test_caches_with_no_capacity_grow(style, device):
    Texts(style, device).advance(254, 1, 1, 1, 1, 250, 7, 1).copy().advance(1)


@main_styles
def test_a_cache_fills_to_its_last_place(style, device):
    Texts(style, device, capacity=256).advance(254, 1, 1)


@pytest.mark.parametrize("style", ["genai", "gpt2", "standard"])
def test_a_step_past_the_models_last_position_fails(style, device):
    texts = Texts(style, device, capacity=2 * POSITIONS).advance(POSITIONS - 1, 1)
    with pytest.raises(ndgraph.Error, match=str(POSITIONS)):
        texts.advance(1)
    texts.truncate(5)
    texts.advance(1)


@every_style
@pytest.mark.parametrize("steps", [(), (5, 1)], ids=["first", "later"])
def test_a_failed_step_leaves_the_session_whole(style, steps, device):
    texts = Texts(style, device, 2).advance(*steps)
    for ids in ([[3], [VOCABULARY]], [[3, 4, 5], [6, 7, VOCABULARY + 9]]):
        with pytest.raises(ndgraph.Error, match=str(ids[1][-1])):
            texts.session.run(texts.feeds(ids))
        texts.check_lengths()
    texts.advance(1, 2)


@main_styles
@pytest.mark.parametrize("optimize", [True, False])
def test_a_cancelled_step_leaves_the_session_whole(style, optimize, device):
    texts, limit = Texts(style, device, optimize=optimize).advance(5, 1), ndgraph.Limit()
    limit.cancel()
    with pytest.raises(ndgraph.Error, match="cancelled"), limit:
        texts.advance(1)
    texts.check_lengths()
    texts.advance(1)


@main_styles
def test_a_deadline_may_fall_anywhere_in_a_step(style, device):
    texts, ids = Texts(style, device).advance(5), tokens(1, 40)
    for seconds in np.geomspace(1e-6, 1e-2, 20):
        with contextlib.suppress(ndgraph.Error), ndgraph.Limit(seconds):
            texts.session.run({"input_ids": ids})
            texts.texts[0] += ids[0].tolist()
        texts.advance(1).truncate(5)


@every_style
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 3e-3), ("bfloat16", 3e-2)])
def test_a_cache_may_be_of_a_half_type(style, dtype, tolerance, device):
    texts = Texts(style, device, 2, tolerance, cache_dtype=dtype).advance(7, 1, 3)
    texts.truncate(9)
    texts.copy().advance(1, 1)


@pytest.mark.parametrize("style", ["genai", "llama"])
def test_a_half_cache_takes_half_the_memory(style, device):
    def bytes_of_copy(**options):
        session = Texts(style, device, 4, 3e-3, **options).advance(250).session
        before = ndgraph.memory_use(device).live
        other = session.copy()
        assert other.length == 250
        return ndgraph.memory_use(device).live - before

    assert bytes_of_copy(cache_dtype="float16") == pytest.approx(bytes_of_copy() / 2, rel=0.1)


@main_styles
def test_results_go_into_the_callers_array(style, device):
    texts, logits = Texts(style, device, 2).advance(4), np.zeros([2, 1, VOCABULARY], np.float32)
    for seed in range(3):
        ids = tokens(2, 1, seed=seed)
        texts.session.run({"input_ids": ids}, out={"logits": logits})
        texts.check(ids, logits)
    with pytest.raises(ndgraph.Error, match="out 'logits': expected"):
        texts.session.run({"input_ids": tokens(2, 3)}, out={"logits": logits})
    texts.advance(1)


@main_styles
def test_a_result_outlasts_the_next_steps(style, device):
    texts = Texts(style, device).advance(4)
    ids = tokens(1, 5)
    results = [texts.session.run({"input_ids": ids[:, [step]]})["logits"] for step in range(5)]
    texts.check(ids, np.concatenate(results, axis=1))


@main_styles
def test_many_sessions_share_a_model_from_many_threads(style, device):
    def converse(number):
        texts = Texts(style, device, 1 + number % 2).advance(2 + number, *[1] * 6)
        texts.copy().advance(3).truncate(2)
        return texts.advance(1).session.length

    graph_of(style, device)  # Threads that raced to load it would each get their own.
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(converse, range(12))) == list(range(9, 21))


def test_threads_that_share_a_session_take_turns(device):
    texts = Texts("llama", device)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(texts.session.run, [{"input_ids": [[7, 8]]}] * 40))
    texts.texts = [[7, 8] * 40]
    texts.advance(1)


@every_style
@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_calls_keeps_a_session_right(style, seed, device):
    random = np.random.default_rng(seed)
    everyone = [Texts(style, device, 1 + seed)]
    for turn in range(40):
        texts = everyone[random.integers(len(everyone))]
        rows = len(texts.texts)
        match random.choice([*["token", "several", "ragged", "cut"] * 3, "copy", "reset", "fail"]):
            case "ragged" if style in RAGGED_STYLES:
                texts.step(*padded(random.integers(1, 6, rows), random.choice(["left", "right"]), turn))
            case "several":
                texts.advance(random.integers(2, 20))
            case "cut":
                texts.truncate(random.integers(texts.session.length + 1))
            case "copy":
                everyone.append(texts.copy())
            case "reset":
                texts.reset(rows=random.integers(1, 4))
            case "fail":
                with pytest.raises(ndgraph.Error):
                    texts.session.run(texts.feeds(np.full([rows, 2], VOCABULARY)))
            case _:
                texts.advance(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 0}, "capacity: expected 1"),
        ({"capacity": -4}, "capacity: expected 1"),
        ({"capacity": 1 << 50}, "capacity: expected 1"),
        ({"capacity": "many"}, "capacity: expected"),
        ({"cache_dtype": "int8"}, "cache_dtype: expected .* got int8"),
        ({"cache_dtype": "half a float"}, "cache_dtype"),
        ({"state": ["past_key_values.0.key"]}, "state: expected"),
        ({"state": {"absent": "present.0.key"}}, "absent"),
        ({"state": {"past_key_values.0.key": "absent"}}, "absent"),
        ({"state": dict.fromkeys(["past_key_values.0.key", "past_key_values.1.key"], "present.0.key")}, "once"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ndgraph.Error, match=message):
        graph_of("llama", "cpu").session(**options)


@pytest.mark.parametrize("style", ["genai", "llama"])
@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input_ids"),
        ({"input_ids": [[1]]}, "expected the session's batch of 2"),
        ({"input_ids": [1, 2]}, "input_ids"),
        ({"input_ids": np.zeros([2, 0], np.int64)}, "expected one token or more"),
        ({"input_ids": [[1], [2]], "absent": 1}, "absent"),
        ({"input_ids": [[1], [2]], "attention_mask": [[1, 1], [1, 1]]}, "attention_mask"),
        ({"input_ids": [[1], [2]], "attention_mask": [1, 1]}, "attention_mask"),
    ],
)
def test_bad_feeds_are_refused_and_leave_the_session_whole(style, feeds, message, device):
    texts = Texts(style, device, 2).advance(4)
    with pytest.raises(ndgraph.Error, match=message):
        texts.session.run(feeds)
    texts.advance(1)


@pytest.mark.parametrize("style", ["genai", "llama"])
@pytest.mark.parametrize(("name", "length"), [("past_key_values.0.key", 9), ("past_key_values.1.value", 2)])
def test_a_fed_cache_must_be_as_long_as_the_others(style, name, length, device):
    texts = Texts(style, device, 2).advance(4)
    with pytest.raises(ndgraph.Error, match=f"{name}|cannot be multiplied"):
        texts.session.run({"input_ids": [[1], [2]], name: np.zeros([2, KEY_HEADS, length, HEAD], np.float32)})
    texts.advance(1)


@pytest.mark.parametrize("length", [-1, 5, 1.5, None])
def test_a_bad_length_is_refused(length, device):
    texts = Texts("llama", device).advance(4)
    with pytest.raises(ndgraph.Error, match="length: expected"):
        texts.session.truncate(length)
    texts.advance(1)
