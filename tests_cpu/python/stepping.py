"""Runs the tiny decoders in ONNX Runtime, one sequence and one token at a time, with the state passed by hand."""

import copy
import functools

import numpy as np

from decoders import HEAD, STYLES, VOCABULARY, WIDTH
from onnx_runtime import assert_same, session_of
from onnx_writer import load

SOURCE_LENGTH = 6
# Padding would shift the positions in GPT-2's graph, and the merged decoder has no mask.
RAGGED_STYLES = [style for style in STYLES if style not in ("gpt2", "merged")]


@functools.cache
def model_of(style):
    return STYLES[style]()


def graph_of(style, device, optimize=True):
    """The tests share each graph, and so its plans."""
    return _loaded(style, device, optimize)


@functools.cache
def _loaded(style, device, optimize):
    return load(model_of(style), device=device, optimize=optimize)


@functools.cache
def runtime_of(style):
    return session_of(model_of(style))


def tokens(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(VOCABULARY, size=shape)


def padded(counts, side, seed=0):
    """Gives new tokens and their mask, with so many in each row."""
    mask = (np.arange(max(counts)) < np.array(counts)[:, None]).astype(np.int64)
    return tokens(*mask.shape, seed=seed), mask if side == "right" else mask[:, ::-1]


def source_of(style, rows=(0,)):
    """These are the feeds from an encoder, if the style has one. Each row has its own text and its own padding."""
    if style != "merged":
        return {}
    states = [np.random.default_rng(row).standard_normal([SOURCE_LENGTH, WIDTH], np.float32) for row in rows]
    mask = [np.arange(SOURCE_LENGTH) < SOURCE_LENGTH - row % 3 for row in rows]
    return {"encoder_hidden_states": np.array(states), "encoder_attention_mask": np.array(mask, np.int64)}


def run_by_hand(style, text, row=0):
    """Gives the logits after each token, and the state after the last."""
    runtime = runtime_of(style)
    inputs = {each.name: each.shape for each in runtime.get_inputs()}
    outputs = [each.name for each in runtime.get_outputs()]
    state = {name: np.zeros([1, shape[1], 0, HEAD], np.float32) for name, shape in inputs.items() if "past" in name}
    source, logits = source_of(style, [row]), []
    for position, token in enumerate(text):
        feeds = {
            "input_ids": np.array([[token]], np.int64),
            "attention_mask": np.ones([1, position + 1], np.int64),
            "position_ids": np.array([[position]]),
            "use_cache_branch": np.array([position > 0]),
        }
        feeds |= source | state
        results = dict(zip(outputs, runtime.run(None, {name: feeds[name] for name in inputs}), strict=True))
        logits.append(results.pop("logits")[0, 0])
        state |= {name.replace("present", "past_key_values"): value for name, value in results.items() if len(value)}
    return np.array(logits), state


def logits_of(style, text, row=0):
    return run_by_hand(style, text, row)[0]


def assert_greedy(style, prompt, chosen, row=0):
    """Each token had the greatest logit, but for rounding."""
    logits = logits_of(style, [*prompt, *chosen], row)[len(prompt) - 1 : -1]
    assert_same(logits[np.arange(len(chosen)), chosen], logits.max(axis=1), 1e-4)


class Texts:
    """A session, beside the texts that it should hold. Each step's logits are held to those of each text alone."""

    def __init__(self, style, device, rows=1, tolerance=1e-4, optimize=True, **options):
        self.style, self.tolerance = style, tolerance
        self.session = graph_of(style, device, optimize=optimize).session(**options)
        self.texts = [[] for _ in range(rows)]

    def feeds(self, ids):
        source = {} if any(self.texts) else source_of(self.style, range(len(self.texts)))
        return {"input_ids": ids} | source

    def step(self, ids, mask=None, **feeds):
        """A mask is of the new tokens. Other feeds are passed on."""
        masks = {} if mask is None else {"attention_mask": mask}
        results = self.session.run(self.feeds(ids) | masks | feeds)
        assert list(results) == ["logits"]
        self.check(ids, results["logits"], mask)

    def check(self, ids, logits, mask=None):
        is_real = np.ones_like(ids, bool) if mask is None else np.asarray(mask, bool)
        assert logits.shape == (*ids.shape, VOCABULARY)
        for row, text in enumerate(self.texts):
            start = len(text)
            text += ids[row, is_real[row]].tolist()
            if len(text) > start:
                expected = logits_of(self.style, text, row)[start:]
                assert_same(np.asarray(logits)[row, is_real[row]], expected, self.tolerance)
        self.check_lengths()

    def check_lengths(self):
        lengths = [len(text) for text in self.texts]
        assert self.session.length == max(lengths)
        assert not any(lengths) or list(self.session.lengths) == lengths

    def advance(self, *counts):
        """Takes a step of each size, with tokens that depend on the length."""
        for count in counts:
            self.step(tokens(len(self.texts), count, seed=self.session.length))
        return self

    def truncate(self, length):
        self.session.truncate(length)
        self.texts = [text[:length] for text in self.texts]
        self.check_lengths()

    def reset(self, rows=1):
        self.session.reset()
        self.texts = [[] for _ in range(rows)]
        self.check_lengths()

    def copy(self):
        other = copy.copy(self)
        other.session, other.texts = self.session.copy(), copy.deepcopy(self.texts)
        return other
