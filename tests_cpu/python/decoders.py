"""Tiny seeded models that keep state, each written as one of the exporters writes it."""

import functools

import numpy as np
from onnx import TensorProto, helper

from onnx_writer import ModelWriter

VOCABULARY, WIDTH, LAYERS, POSITIONS = 50, 32, 2, 1024
HEADS, KEY_HEADS, HEAD = 4, 2, 16
LOWEST = float(np.finfo(np.float32).min)
MICROSOFT = {"domain": "com.microsoft"}


class StateWriter(ModelWriter):
    """Its outputs have names and types, as sessions find their state by those."""

    def __init__(self, opset=18):
        super().__init__(opset)
        self.random = np.random.default_rng(0)
        self.outputs = []

    def weights(self, *shape, scale=1.0):
        return self.constant((scale * self.random.standard_normal(shape)).astype(np.float32))

    def linear(self, x, inputs, outputs):
        return self.MatMul(x, self.weights(inputs, outputs, scale=inputs**-0.5))

    def output(self, value, name, shape):
        """Renames a value that nothing has read yet."""
        outputs = next(node.output for node in self.nodes if value in node.output)
        outputs[list(outputs).index(value)] = name
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def finished(self):
        graph = helper.make_graph(self.nodes, "graph", self.inputs, self.outputs, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class DecoderWriter(StateWriter):
    def __init__(self, *inputs, opset=18, names=("past_key_values.{}.{}", "present.{}.{}")):
        super().__init__(opset)
        self.past_name, self.present_name = names
        for name in ("input_ids", *inputs):
            self.input(name, ["batch", "total" if name == "attention_mask" else "time"], np.int64)

    def past(self, layer, part, sizes=(KEY_HEADS, "past", HEAD)):
        return self.input(self.past_name.format(layer, part), ["batch", *sizes])

    def present(self, value, layer, part, sizes=(KEY_HEADS, "total", HEAD)):
        return self.output(value, self.present_name.format(layer, part), ["batch", *sizes])

    def appended(self, news, layer, part, heads=KEY_HEADS):
        whole = self.Concat(self.past(layer, part, (heads, "past", HEAD)), news, axis=-2)
        return self.present(whole, layer, part, (heads, "total", HEAD))

    def size(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def shape_of(self, *sizes):
        return self.Concat(*(self.Unsqueeze(size, [0]) if isinstance(size, str) else [size] for size in sizes), axis=0)

    def steps(self, past):
        """Gives the places of the queries as a column, and those of the keys."""
        total = self.Add(past, self.size("input_ids", 1))
        return self.Unsqueeze(self.Range(past, total, 1), [1]), self.Range(0, total, 1)

    def padding(self, mask="attention_mask"):
        return self.Cast(self.Unsqueeze(mask, [1, 2]), to=TensorProto.BOOL)

    def embedded(self):
        return self.Gather(self.weights(VOCABULARY, WIDTH), "input_ids")

    def gains(self):
        return self.constant(self.random.uniform(0.5, 1.5, WIDTH).astype(np.float32))

    def rms_norm(self, x):
        root = self.Sqrt(self.Add(self.ReduceMean(self.Pow(x, 2.0), [-1]), 1e-5))
        return self.Mul(self.gains(), self.Mul(x, self.Div(1.0, root)))

    def swiglu(self, x):
        gate, up = (self.linear(x, WIDTH, 2 * WIDTH) for _ in range(2))
        return self.linear(self.Mul(self.Mul(gate, self.Sigmoid(gate)), up), 2 * WIDTH, WIDTH)

    def heads(self, x, count):
        return self.Transpose(self.Reshape(self.linear(x, WIDTH, count * HEAD), [0, 0, count, HEAD]), perm=[0, 2, 1, 3])

    def joined(self, heads):
        rows = self.Reshape(self.Transpose(heads, perm=[0, 2, 1, 3]), [0, 0, HEADS * HEAD])
        return self.linear(rows, HEADS * HEAD, WIDTH)

    def scores(self, queries, keys):
        return self.Mul(self.MatMul(queries, self.Transpose(keys, perm=[0, 1, 3, 2])), HEAD**-0.5)

    def attended(self, queries, keys, values, bias):
        return self.MatMul(self.Softmax(self.Add(self.scores(queries, keys), bias), axis=-1), values)

    def repeated(self, cache):
        batch, total = self.size(cache, 0), self.size(cache, 2)
        groups = self.Expand(
            self.Unsqueeze(cache, [2]), self.shape_of(batch, KEY_HEADS, HEADS // KEY_HEADS, total, HEAD)
        )
        return self.Reshape(groups, self.shape_of(batch, HEADS, total, HEAD))

    def stack(self, x, attention):
        """attention(x, layer) gives a layer's heads."""
        for layer in range(LAYERS):
            x = self.Add(x, self.joined(attention(self.rms_norm(x), layer)))
            x = self.Add(x, self.swiglu(self.rms_norm(x)))
        return self.rms_norm(x)

    def language_model(self, x):
        self.output(self.linear(x, WIDTH, VOCABULARY), "logits", ["batch", "time", VOCABULARY])
        self.outputs.insert(0, self.outputs.pop())
        return self.finished()


def frequencies():
    return (100.0 ** -np.linspace(0, 1, HEAD // 2, endpoint=False)).astype(np.float32)


def rotary_tables(writer):
    angles = np.outer(np.arange(POSITIONS), frequencies())
    return [writer.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]


def genai(is_packed=True, **attributes):
    """This is as onnxruntime-genai's builder writes it, which leaves the size of a head open."""
    w = DecoderWriter("attention_mask")
    last = w.Cast(w.Sub(w.ReduceSum("attention_mask", [1], keepdims=0), [1]), to=TensorProto.INT32)
    total = w.Cast(w.size("attention_mask", 1), to=TensorProto.INT32)
    tables, widths = rotary_tables(w), [HEADS * HEAD, KEY_HEADS * HEAD, KEY_HEADS * HEAD]
    attributes |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1, **MICROSOFT}

    def add_and_norm(x, change):
        normal, _, _, total = w.SkipSimplifiedLayerNormalization(x, change, w.gains(), results=4, **MICROSOFT)
        w.nodes[-1].output[1:3] = ["", ""]
        return total, normal

    x = w.embedded()
    normal = w.SimplifiedLayerNormalization(x, w.gains(), axis=-1, epsilon=1e-5)
    for layer in range(LAYERS):
        news = [w.linear(normal, WIDTH, width) for width in ([sum(widths)] if is_packed else widths)]
        past = [w.past(layer, part, (KEY_HEADS, "past", "head")) for part in ("key", "value")]
        rows, *present = w.GroupQueryAttention(
            *[*news, "", ""][:3], *past, last, total, *tables, results=3, **attributes
        )
        for part, value in zip(("key", "value"), present, strict=True):
            w.present(value, layer, part, (KEY_HEADS, "total", "head"))
        x, normal = add_and_norm(x, w.linear(rows, HEADS * HEAD, WIDTH))
        x, normal = add_and_norm(x, w.swiglu(normal))
    return w.language_model(normal)


def llama(weigh=lambda w, scores: w.Softmax(scores, axis=-1), **options):
    """This is as Optimum and PyTorch write it, with every step of attention spelled out."""
    w = DecoderWriter("attention_mask", "position_ids", **options)
    queries_at, keys_at = w.steps(w.size(w.past_name.format(0, "key"), 2))
    bias = w.Where(w.And(w.LessOrEqual(keys_at, queries_at), w.padding()), 0.0, LOWEST)
    angles = w.Mul(w.Cast(w.Unsqueeze("position_ids", [2]), to=TensorProto.FLOAT), frequencies())
    cosines, sines = (w.Unsqueeze(wave(w.Concat(angles, angles, axis=-1)), [1]) for wave in (w.Cos, w.Sin))

    def rotated(x):
        first, second = w.Slice(x, [0], [HEAD // 2], [3]), w.Slice(x, [HEAD // 2], [np.iinfo(np.int64).max], [3])
        return w.Add(w.Mul(x, cosines), w.Mul(w.Concat(w.Neg(second), first, axis=-1), sines))

    def attention(x, layer):
        keys = w.repeated(w.appended(rotated(w.heads(x, KEY_HEADS)), layer, "key"))
        values = w.repeated(w.appended(w.heads(x, KEY_HEADS), layer, "value"))
        return w.MatMul(weigh(w, w.Add(w.scores(rotated(w.heads(x, HEADS)), keys), bias)), values)

    return w.language_model(w.stack(w.embedded(), attention))


def gpt2():
    """Its positions are learned, and follow from the size of the past. Its causal mask is cut from a table."""
    w = DecoderWriter("attention_mask")
    past = w.size(w.past_name.format(0, "key"), 2)
    total = w.Add(past, w.size("input_ids", 1))
    triangle = np.tri(POSITIONS, dtype=bool)[None, None]
    is_seen = w.Slice(triangle, w.shape_of(past, 0), w.shape_of(total, total), [2, 3])
    bias = w.Mul(w.Sub(1.0, w.Cast(w.Unsqueeze("attention_mask", [1, 2]), to=TensorProto.FLOAT)), -1e4)

    def attention(x, layer):
        keys, values = (w.appended(w.heads(x, HEADS), layer, part, HEADS) for part in ("key", "value"))
        scores = w.Where(is_seen, w.scores(w.heads(x, HEADS), keys), LOWEST)
        return w.MatMul(w.Softmax(w.Add(scores, bias), axis=-1), values)

    x = w.Add(w.embedded(), w.Gather(w.weights(POSITIONS, WIDTH), w.Range(past, total, 1)))
    return w.language_model(w.stack(x, attention))


def standard():
    """ONNX's own Attention appends to the cache, after its RotaryEmbedding."""
    w = DecoderWriter("attention_mask", "position_ids", opset=23)
    tables = rotary_tables(w)
    mask = w.Expand(w.padding(), w.shape_of(1, 1, w.size("input_ids", 1), 1))

    def attention(x, layer):
        queries, keys = (w.RotaryEmbedding(w.heads(x, count), *tables, "position_ids") for count in (HEADS, KEY_HEADS))
        past = [w.past(layer, part) for part in ("key", "value")]
        heads, keys, values = w.Attention(queries, keys, w.heads(x, KEY_HEADS), mask, *past, results=3, is_causal=1)
        w.present(keys, layer, "key")
        w.present(values, layer, "value")
        return heads

    return w.language_model(w.stack(w.embedded(), attention))


def merged_branch(has_past):
    """Like T5, it has a bias for each head and distance, and no mask of its own tokens."""
    w = DecoderWriter()
    queries_at, keys_at = w.steps(w.size("past_key_values.0.decoder.key", 2) if has_past else 0)
    distance = w.Sub(queries_at, keys_at)
    by_distance = w.Transpose(w.Gather(w.weights(8, HEADS), w.Min(w.Abs(distance), 7)), perm=[2, 0, 1])
    own_bias = w.Add(w.Unsqueeze(by_distance, [0]), w.Where(w.Less(distance, 0), LOWEST, 0.0))
    source_bias = w.Where(w.padding("encoder_attention_mask"), 0.0, LOWEST)

    def own(x, layer, part):
        news = w.heads(x, HEADS)
        return w.appended(news, layer, part, HEADS) if has_past else w.present(news, layer, part, (HEADS, "time", HEAD))

    def source(layer, part):
        sizes = (HEADS, "source", HEAD)
        if not has_past:
            return w.present(w.heads("encoder_hidden_states", HEADS), layer, part, sizes)
        w.weights(WIDTH, HEADS * HEAD)  # The weights that follow are then the other branch's.
        # Optimum gives an empty array in the place of a cache that does not change.
        w.present(w.Constant(value=helper.make_tensor("", TensorProto.FLOAT, [0, HEADS, 1, HEAD], [])), layer, part)
        w.outputs[-1] = helper.make_tensor_value_info(w.outputs[-1].name, TensorProto.FLOAT, [0, HEADS, 1, HEAD])
        return w.past(layer, part, sizes)

    def attention(x, layer):
        cache = [own(x, layer, part) for part in ("decoder.key", "decoder.value")]
        x = w.Add(x, w.joined(w.attended(w.heads(x, HEADS), *cache, own_bias)))
        cache = [source(layer, part) for part in ("encoder.key", "encoder.value")]
        return w.attended(w.heads(x, HEADS), *cache, source_bias)

    return w.language_model(w.stack(w.embedded(), attention)).graph


def merged():
    """This is the decoder of an encoder-decoder model, whose first step Optimum has put into an If with the others."""
    w = StateWriter()
    later, first = merged_branch(has_past=True), merged_branch(has_past=False)
    w.inputs += later.input
    w.input("encoder_hidden_states", ["batch", "source", WIDTH])
    w.input("encoder_attention_mask", ["batch", "source"], np.int64)
    for branch in (later, first):
        w.initializers += branch.initializer
        del branch.input[:], branch.initializer[:]
    condition = w.input("use_cache_branch", [1], bool)
    results = w.If(condition, then_branch=later, else_branch=first, results=len(first.output))
    w.output(results[0], "logits", ["batch", "time", VOCABULARY])
    for value, each in zip(results[1:], first.output[1:], strict=True):
        w.output(value, each.name, ["batch", HEADS, "source" if "encoder" in each.name else "total", HEAD])
    return w.finished()


def lstm():
    """Time is its first axis."""
    w = StateWriter()
    x, h, c = w.input("x", ["time", "batch", 3]), w.input("h", [1, "batch", 8]), w.input("c", [1, "batch", 8])
    weights = [w.weights(1, 32, 3, scale=0.5), w.weights(1, 32, 8, scale=0.5), w.weights(1, 64, scale=0.5)]
    y, h, c = w.LSTM(x, *weights, "", h, c, hidden_size=8, results=3)
    w.output(y, "y", ["time", 1, "batch", 8])
    w.output(h, "new_h", [1, "batch", 8])
    w.output(c, "new_c", [1, "batch", 8])
    return w.finished()


def streaming_filter():
    """A convolution's state is the tail of what it has read."""
    w = StateWriter()
    whole = w.Concat(w.input("tail", ["batch", 3, 4]), w.input("x", ["batch", 3, "time"]), axis=2)
    w.output(w.Conv(whole, w.weights(2, 3, 5)), "y", ["batch", 2, "time"])
    w.output(w.Slice(whole, [-4], [np.iinfo(np.int64).max], [2]), "new_tail", ["batch", 3, 4])
    return w.finished()


STYLES = {
    "genai": genai,
    "genai apart": functools.partial(genai, is_packed=False, rotary_interleaved=1),
    "genai window": functools.partial(genai, local_window_size=5),
    "llama": llama,
    "gpt2": gpt2,
    "standard": standard,
    "merged": merged,
    # It has no softmax, so no kernel of attention can stand in for it.
    "unmatched": functools.partial(llama, lambda w, scores: w.Mul(w.Sigmoid(scores), 0.25)),
}
