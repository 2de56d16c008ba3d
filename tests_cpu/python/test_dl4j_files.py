"""DL4J's zips as users have them: old, repacked, damaged, or with classes of their own. NumPy gives the references."""

import base64
import io
import json
import zipfile

import numpy as np
import pytest
import scipy.special

import ndgraph
from dl4j.zips import ADAM, LAYERS, array_bytes, entries_of, layer, loss, network, packed, zipped
from installed import MOONS, PACKAGE, output_of
from ndgraph import ops

random = np.random.default_rng(23)
W, B, X = (random.normal(size=shape).astype(np.float32) for shape in ([3, 2], [2], [4, 3]))
STEPS = random.normal(size=[2, 3, 5]).astype(np.float32)
OUTPUT = layer("OutputLayer", nin=3, nout=2, lossFn=loss())
DENSE = network(OUTPUT)
FILES = entries_of(DENSE, W.T, B)


def run(archive, x=X, **options):
    return np.asarray(ndgraph.load(archive, **options).run({"input": x})["output"])


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def standardized(x):
    deviation = x.std(-1, keepdims=True)
    return (x - x.mean(-1, keepdims=True)) / np.where(deviation == 0, 1, deviation)


@pytest.mark.parametrize(
    "entries",
    [
        {f"my model/{name}": each for name, each in FILES.items()} | {"__MACOSX/my model/._configuration.json": b"?"},
        dict(reversed(FILES.items())),
        FILES | {"configuration.json": "\ufeff" + json.dumps(DENSE, indent=2).replace("\n", "\r\n")},
        FILES | {"normalizer.bin": b"\xac\xed\0\5", "preprocessor.bin": b"\xac\xed\0\5"},
    ],
)
def test_a_repacked_zip_gives_the_same_result_and_saves_whole(entries, tmp_path):
    assert_close(run(packed(entries)), X @ W + B)
    ndgraph.load(packed(entries)).save(tmp_path / "saved.zip")
    assert_close(run(tmp_path / "saved.zip"), X @ W + B)
    saved = zipfile.ZipFile(tmp_path / "saved.zip")
    assert {"configuration.json", "coefficients.bin"} <= set(saved.namelist())
    for name in {"normalizer.bin", "preprocessor.bin"} & set(entries):
        assert saved.read(name) == entries[name]


def cycle():
    vertex = {"@class": "org.deeplearning4j.nn.conf.graph.MergeVertex"}
    sources = {"a": ["x", "b"], "b": ["a"]}
    return {
        "networkInputs": ["x"],
        "networkOutputs": ["b"],
        "vertices": {"a": vertex, "b": vertex},
        "vertexInputs": sources,
    }


def flipped_bit(archive):
    at = zipfile.ZipFile(io.BytesIO(archive)).getinfo("coefficients.bin").header_offset + 80
    return archive[:at] + bytes([archive[at] ^ 4]) + archive[at + 1 :]


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (packed(FILES)[:-30], "truncated or damaged"),
        (flipped_bit(packed(FILES)), "coefficients.bin: .*damaged"),
        (packed({"configuration.json": FILES["configuration.json"]}), "lacks coefficients.bin"),
        (packed({"coefficients.bin": FILES["coefficients.bin"]}), "lacks configuration.json"),
        (packed(FILES | {"other/configuration.json": "{}"}), "several networks"),
        (packed(FILES | {"configuration.json": '{"confs": ['}), "configuration.json: expected JSON"),
        (packed(FILES | {"configuration.json": '{"é": 1}'.encode("latin-1")}), "expected JSON in UTF-8"),
        (packed(FILES | {"configuration.json": "[" * 10**5}), "nests more than 64"),
        (packed(FILES | {"configuration.json": json.dumps(dict.fromkeys(range(10**5)))}), "too many keys"),
        (packed(FILES | {"configuration.json": " " * (65 << 20)}), "at most 67108864 bytes"),
        (packed(FILES | {"coefficients.bin": bytes(10**7)}), "layers have 8 numbers, and it has 10000000 bytes"),
        (packed(FILES | {"coefficients.bin": FILES["coefficients.bin"][:-4]}), "coefficients.bin: .*truncated"),
        (zipped(DENSE, W), "coefficients.bin does not fit the configuration: the layers have 8 numbers, and it has 6"),
        (zipped(network(OUTPUT | {"iupdater": ADAM}), W, B, updaterState=array_bytes(W)), "updaters keep 16 numbers"),
        (zipped(network(OUTPUT | {"nin": -3}), W), "layer 0: nin: expected 1 or more, got -3"),
        (zipped(network(OUTPUT | {"nin": 2**30, "nout": 2**30}), W), "parameter 'W': expected 1 to 2147483647"),
        (zipped(network(OUTPUT | {"nout": "two"}), W), "nout: expected a whole number"),
        (zipped(network(*[layer("ActivationLayer")] * 16385)), "1 to 16384 layers"),
        (zipped(cycle()), "cycle"),
        (zipped(cycle() | {"vertexInputs": {"a": ["y"]}}), "vertex 'a': its input 'y' is not in the network"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_zip_is_an_error_with_its_cause(archive, message):
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.load(archive)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (packed(FILES), {"normalize": True}, "has no normalizer.bin$"),
        (zipped(DENSE, W, B, preprocessor=b"\xac\xed"), {"normalize": True}, "preprocessor.bin .* never read"),
        (zipped(DENSE, W, B, normalizer=b"\xac\xed\0\5"), {"normalize": True}, "serialised Java object"),
        (zipped(DENSE, W, B, normalizer=b"\0\x0aNORMALIZER\0\0\0\1\0\6CUSTOM\0\4Mine"), {"normalize": True}, "Mine"),
        (packed(FILES), {"saved_by": "latest"}, "saved_by: expected a version of DL4J"),
        (MOONS, {"normalize": True}, "only a DL4J network"),
        (MOONS, {"saved_by": "1.0.0-beta7"}, "only for a DL4J network"),
    ],
    ids=range(7),
)
def test_an_option_that_cannot_apply_is_an_error(source, options, message):
    with pytest.raises(ndgraph.Error, match=message):
        ndgraph.load(source, **options)


def test_wrong_feeds_name_the_layer():
    embedding = ndgraph.load(zipped(network(layer("EmbeddingLayer", nin=3, nout=2, hasBias=False)), W.T))
    assert_close(embedding.run({"input": [2, 0]})["output"], W[[2, 0]])
    for wrong in (-1, 3, np.nan):
        with pytest.raises(ndgraph.Error, match=r"node 'output' \(Embedding\)"):
            embedding.run({"input": [[wrong]]})
    with pytest.raises(ndgraph.Error, match=r"the mask: expected .* of \[4, 2\], got the shape \[3, 1\]"):
        ndgraph.load(packed(FILES)).run({"input": X, "input_mask": np.ones([3, 1])})


class TestLayoutsThatChanged:
    FILTERS = random.normal(size=[2, 3, 4]).astype(np.float32)
    EXPECTED = np.einsum("nctk,ock->not", np.lib.stride_tricks.sliding_window_view(STEPS, 4, 2), FILTERS)

    def convolution(self, is_old, second_size=1, rank=2, date=(2023, 1, 1), form=("rnnDataFormat",)):
        settings = {"nin": 3, "nout": 2, "hasBias": False, "kernelSize": [4, second_size], "stride": [1, 1]}
        only = layer("Convolution1DLayer", **settings, **dict.fromkeys(form, "NCW"))
        return zipped(network(only), self.FILTERS if is_old else self.FILTERS.T, rank=rank, date=date)

    @pytest.mark.parametrize("date", [(2023, 1, 1), (1980, 1, 1)])
    def test_a_zip_that_cannot_tell_asks(self, date):
        with pytest.raises(ndgraph.Error, match=r"Convolution1D layer 'output' changed their layout.*saved_by"):
            ndgraph.load(self.convolution(True, date=date))

    @pytest.mark.parametrize(
        ("is_old", "hint"),
        [(False, {"rank": 1}), (False, {"second_size": 4}), (True, {"date": (2020, 6, 1)}), (True, {"form": ()})],
    )
    def test_a_zip_that_can_tell_does(self, is_old, hint):
        assert_close(run(self.convolution(is_old, **hint), STEPS), self.EXPECTED)

    @pytest.mark.parametrize("version", ["0.9.1", "1.0.0-beta7", "1.0.0-M1.1"])
    def test_saved_by_settles_it_for_later_saves_too(self, version, tmp_path):
        ndgraph.load(self.convolution("M" not in version), saved_by=version).save(tmp_path / "saved.zip")
        assert_close(run(tmp_path / "saved.zip", STEPS), self.EXPECTED)

    def test_the_command_line(self, tmp_path):
        (tmp_path / "old.zip").write_bytes(self.convolution(True))
        np.save(tmp_path / "x.npy", STEPS)
        program, version = PACKAGE / "ndgraph", ["--saved-by", "1.0.0-beta7"]
        assert "conv1d: 1" in output_of(program, "inspect", "old.zip", *version, cwd=tmp_path)
        output_of(program, "convert", "old.zip", "new.onnx", *version, cwd=tmp_path)
        for source in (["old.zip", *version], ["new.onnx"]):
            output_of(program, "run", *source, "--input", "input=x.npy", "--save", "y.npz", cwd=tmp_path)
            assert_close(np.load(tmp_path / "y.npz")["output"], self.EXPECTED)


def test_an_old_graph_has_its_parameters_in_the_order_of_javas_hash_set():
    """The readers of the input are numbered 2 and 17, and a HashSet of 16 buckets lists 17 first."""

    def dense():
        return {"LayerVertex": {"layerConf": {"layer": {"dense": {"nin": 1, "nout": 1, "hasBias": False}}}}}

    chain = {f"scale{i}": {"ScaleVertex": {"scaleFactor": 1}} for i in range(14)}
    vertices = {"joined": {"MergeVertex": {}}, "two": dense(), **chain, "seventeen": dense()}
    sources = {"joined": ["two", "seventeen"], "two": ["x"], "seventeen": ["x"]} | {name: ["two"] for name in chain}
    graph = {"networkInputs": ["x"], "networkOutputs": ["joined"], "vertices": vertices, "vertexInputs": sources}
    assert ndgraph.load(zipped(graph, [17, 2])).run({"x": [[1]]})["joined"].tolist() == [[2, 17]]


def test_old_updaters_kept_each_parameters_state_apart(tmp_path):
    old = {"output": {"nin": 3, "nout": 2, "updater": "ADAM", "learningRate": 0.1, "lossFunction": "MSE"}}
    first, second = np.arange(8.0), np.arange(8.0) + 10
    state = np.concatenate([first[:6], second[:6], first[6:], second[6:]])
    source = zipped(network(old), W, B, updaterState=array_bytes(state))
    for turn in range(2):
        ndgraph.load(source).save(source := tmp_path / f"{turn}.zip")
        saved = ndgraph.load_array(zipfile.ZipFile(source).extract("updaterState.bin", tmp_path))
        assert np.ravel(saved).tolist() == [*first, *second]


def test_the_layers_and_preprocessors_that_ended_with_0_9():
    machine = {"RBM": {"nin": 3, "nout": 2, "hiddenUnit": "BINARY"}}
    archive = zipped(network(machine, inputPreProcessors={"0": {"zeroMeanAndUnitVariance": {}}}), W.T, B, np.zeros(3))
    assert_close(run(archive), scipy.special.expit((X - X.mean(0)) / (X.std(0, ddof=1) + 1e-5) @ W + B))


@pytest.mark.parametrize("weights", [[2, 3], {"array": base64.encodebytes(array_bytes(np.float32([[2, 3]]))).decode()}])
def test_the_old_forms_of_an_array_in_json(weights):
    graph = ndgraph.load(zipped(network(OUTPUT | {"lossFn": loss() | {"weights": weights}}), W.T, B))
    found = graph.run({"input": X, "output_labels": np.zeros([4, 2])}, "output_loss")["output_loss"]
    assert_close(found, ((X @ W + B) ** 2 @ [2, 3]).mean())


def test_tensorflows_order_of_flattening():
    name = "org.deeplearning4j.nn.modelimport.keras.preprocessors.TensorFlowCnnToFeedForwardPreProcessor"
    archive = zipped(network(layer("ActivationLayer"), inputPreProcessors={"0": {"@class": name}}))
    assert_close(run(archive, STEPS[..., None]), STEPS.transpose(0, 2, 1).reshape(2, -1))


def test_learned_self_attention():
    """DL4J 1.0.0-M2.1 fails on this layer, and on the next test's."""
    queries = random.normal(size=[1, 3, 4])
    listed = {"weightParams": {"Q": queries.shape}, "biasParams": {}}
    archive = zipped(network(layer("LearnedSelfAttentionLayer", nin=3, layerParams=listed)), queries)
    weights = scipy.special.softmax(np.einsum("cq,nct->nqt", queries[0], STEPS) / np.sqrt(3), -1)
    assert_close(run(archive, STEPS), np.einsum("nqt,nct->ncq", weights, STEPS))


def test_a_simple_rnn_with_layer_norm():
    weights, recurrent, bias, gains = (random.normal(size=shape) for shape in ([3, 4], [4, 4], [4], [2, 4]))
    only = layer("recurrent.SimpleRnn", "TanH", nin=3, nout=4, hasLayerNorm=True)
    states = [np.zeros([2, 4])]
    for x in STEPS.transpose(2, 0, 1):
        states.append(
            np.tanh(standardized(x @ weights) * gains[0] + bias + standardized(states[-1] @ recurrent) * gains[1])
        )
    assert_close(run(zipped(network(only), weights.T, recurrent.T, bias, gains), STEPS), np.stack(states[1:], 2))


def test_nothing_behind_a_mask_reaches_a_result():
    cell = layer("recurrent.SimpleRnn", "TanH", nin=3, nout=2)
    graph = ndgraph.load(zipped(network(cell, layer("GlobalPoolingLayer", poolingType="AVG")), W, np.eye(2), B))
    spoiled = np.concatenate([STEPS, np.full([2, 3, 1], np.nan)], 2)
    masked = graph.run({"input": spoiled, "input_mask": ~np.isnan(spoiled[:, 0])})
    assert_close(masked["output"], graph.run({"input": STEPS})["output"])


class TestClassesOfUsers:
    def test_an_unknown_class_is_named(self):
        archive = zipped(network(layer("com.acme.Net$Unheard"), OUTPUT), W.T, B)
        with pytest.raises(ndgraph.Error, match=r"unknown op 'Unheard', for the class com.acme.Net\$Unheard"):
            ndgraph.load(archive)
        assert ndgraph.load(archive, allow_missing_ops=True).trainables[0].name == "1_W"

    def test_a_class_of_another_package_is_not_dl4js(self):
        with pytest.raises(ndgraph.Error, match=r"com\.acme\.DenseLayer"):
            ndgraph.load(zipped(network(layer("com.acme.DenseLayer", nin=3, nout=2)), W, B))

    def test_an_op_stands_for_a_layer_with_its_settings_and_parameters(self):
        @ndgraph.op(name="com.acme.Affine", replace=True)
        def affine(x, weights, bias, *, gain=1.0):
            return (x @ weights + bias) * gain

        listed = {"weightParams": {"W": [3, 2]}, "biasParams": {"b": [2]}}
        own = {"@class": "com.acme.Affine", "gain": 3, "layerParams": listed, "updater": OUTPUT["iupdater"]}
        graph = ndgraph.load(zipped(network(own, layer("LossLayer", lossFn=loss())), W, B))
        assert_close(graph.run({"input": X})["output"], (X @ W + B) * 3)
        trainer = ndgraph.Trainer(graph)
        trainer.step({"input": X, "output_labels": np.zeros([4, 2])})
        assert_close(trainer.variables()["0_b"], B - 18 * (X @ W + B).mean(0))

    def test_an_unknown_loss_only_stops_training(self):
        archive = zipped(network(OUTPUT | {"lossFn": loss("com.acme.Quartic")}), W.T, B)
        assert_close(run(archive), X @ W + B)
        with pytest.raises(ndgraph.Error, match=r"com\.acme\.Quartic"):
            ndgraph.Trainer(ndgraph.load(archive))
        ndgraph.op(lambda output, labels: ops.square(ops.square(output - labels)), name="Quartic", replace=True)
        found = ndgraph.Trainer(ndgraph.load(archive)).step({"input": X, "output_labels": np.zeros([4, 2])})
        assert_close(found, ((X @ W + B) ** 4).sum() / 4)


class TestTraining:
    @staticmethod
    def noise_of(settings, count=20000, steps=1, shape=()):
        """With inputs of 1, a step's change to each weight of this layer tells what the noise made of its input."""
        first = layer("PReLULayer", inputShape=[count, *shape], **settings)
        last = layer("LossLayer", lossFn=loss("Wasserstein"))
        trainer = ndgraph.Trainer(ndgraph.load(zipped(network(first, last), np.zeros([count, *shape]))), seed=1)
        feeds, found = {"input": np.full([1, count, *shape], -10.0), "output_labels": np.ones([1, count, *shape])}, []
        for _ in range(steps):
            before = np.asarray(trainer.variables()["0_W"])
            trainer.step(feeds)
            found.append((np.asarray(trainer.variables()["0_W"]) - before) * count / 10)
        return found

    @staticmethod
    def dropout(name, **settings):
        return {"idropout": {"@class": f"org.deeplearning4j.nn.conf.dropout.{name}", **settings}}

    @pytest.mark.parametrize(
        ("name", "settings", "mean", "deviation"),
        [
            ("Dropout", {"p": 0.8}, 1, 0.5),
            ("GaussianDropout", {"rate": 0.04}, 1, (0.04 / 0.96) ** 0.5),
            ("GaussianNoise", {"stddev": 2}, 1, 0.2),
            ("AlphaDropout", {"p": 0.8}, 0.703, 0.29),
        ],
    )
    def test_dropouts_have_their_distributions(self, name, settings, mean, deviation):
        (factors,) = self.noise_of(self.dropout(name, **settings))
        np.testing.assert_allclose([factors.mean(), factors.std()], [mean, deviation], atol=0.012)

    def test_spatial_dropout_drops_whole_channels(self):
        (factors,) = self.noise_of(self.dropout("SpatialDropout", p=0.5), 200, shape=[3])
        assert {tuple(each) for each in factors.round(3)} == {(0, 0, 0), (2, 2, 2)}

    def test_a_schedule_sets_each_steps_dropout(self):
        schedule = {
            "@class": "org.nd4j.linalg.schedule.MapSchedule",
            "scheduleType": "ITERATION",
            "values": {"0": 1, "1": 0.25},
        }
        first, second = self.noise_of(self.dropout("Dropout", p="NaN", pschedule=schedule), steps=2)
        np.testing.assert_allclose([(first != 0).mean(), (second != 0).mean()], [1, 0.25], atol=0.012)

    @pytest.mark.parametrize(
        ("noise", "mean_square"),
        [
            ({"@class": "DropConnect", "weightRetainProb": 0.7}, 0.7),
            ({"@class": "WeightNoise", "distribution": {"type": "x.NormalDistribution", "mean": 1, "std": 2}}, 8),
            (
                {
                    "@class": "WeightNoise",
                    "additive": False,
                    "distribution": {"type": "x.UniformDistribution", "lower": 0, "upper": 3},
                },
                3,
            ),
        ],
    )
    def test_weight_noise(self, noise, mean_square):
        count, noise = 40000, noise | {"@class": f"org.deeplearning4j.nn.conf.weightnoise.{noise['@class']}"}
        only = OUTPUT | {"nin": 1, "nout": count, "hasBias": False, "lossFn": loss("MSE"), "weightNoise": noise}
        graph, feeds = (
            ndgraph.load(zipped(network(only), np.ones(count))),
            {"input": [[1]], "output_labels": np.zeros([1, count])},
        )
        assert graph.run(feeds, "output_loss")["output_loss"].item() == pytest.approx(1)
        assert ndgraph.Trainer(graph, seed=1).step(feeds) == pytest.approx(mean_square, rel=0.03)

    def test_a_line_search_needs_another_updater(self):
        graph = ndgraph.load(zipped({"confs": [{"layer": OUTPUT, "optimizationAlgo": "LBFGS"}]}, W.T, B))
        with pytest.raises(ndgraph.Error, match="LBFGS"):
            ndgraph.Trainer(graph)
        losses = ndgraph.Trainer(graph, ndgraph.training.Sgd(0.05)).fit(X, np.zeros([4, 2]), epochs=2)
        assert losses[1] < losses[0]

    def test_frozen_layers_stay_until_they_are_thawed(self):
        inner = layer("DenseLayer", nin=3, nout=3)
        graph = ndgraph.load(
            zipped(
                network({"@class": f"{LAYERS}.misc.FrozenLayer", "layer": inner}, OUTPUT), np.eye(3), np.zeros(3), W, B
            )
        )
        for frozen, moves in [(None, False), ([], True)]:
            trainer = ndgraph.Trainer(graph, frozen=frozen)
            trainer.step({"input": X, "output_labels": np.zeros([4, 2])})
            assert np.any(np.asarray(trainer.variables()["0_b"])) == moves

    def test_each_segment_is_an_iteration_and_each_batch_a_step_of_the_epoch(self):
        cell, last = layer("recurrent.SimpleRnn", "TanH", nin=3, nout=2), layer("RnnLossLayer", lossFn=loss())
        trainer = ndgraph.Trainer(
            ndgraph.load(zipped(network(cell, last, backpropType="TruncatedBPTT", tbpttFwdLength=2), W, np.eye(2), B))
        )
        trainer.fit(STEPS, STEPS[:, :2], batch_size=1)
        assert (trainer.configuration["iterationCount"], trainer.configuration["epochCount"]) == (6, 1)
        with pytest.raises(ndgraph.Error, match="expected 5 time steps"):
            trainer.step({"input": STEPS, "output_labels": STEPS[:, :2, :4]})
        with pytest.raises(ndgraph.Error, match="at most 2 steps"):
            trainer.share(trainer.state(), {"input": STEPS, "output_labels": STEPS[:, :2]}, fraction=1)

    def test_the_command_line_trains_a_zip(self, tmp_path):
        (tmp_path / "in.zip").write_bytes(packed(FILES))
        np.savez(tmp_path / "data.npz", input=X, output_labels=np.zeros([4, 2]))
        output_of(PACKAGE / "ndgraph", "train", "in.zip", "--inputs", "data.npz", "--save", "out.zip", cwd=tmp_path)
        assert_close(ndgraph.load(tmp_path / "out.zip").weights()["0_b"], B - 2 * (X @ W + B).mean(0))


def test_only_a_whole_network_is_saved_as_a_zip(tmp_path):
    builder = ndgraph.Builder(ndgraph.load(packed(FILES)))
    grown = builder.build({"more": builder["output"] * builder.variable("gain", 2.0)})
    for graph, message in [
        (grown, "no layer of the network has the weight 'gain'"),
        (ndgraph.load(MOONS), "only a graph that was"),
    ]:
        with pytest.raises(ndgraph.Error, match=message):
            graph.save(tmp_path / "saved.zip")
    assert not list(tmp_path.iterdir())


def test_large_weights_can_be_rounded():
    weights, x = random.normal(size=[256, 256]).astype(np.float32), random.normal(size=[2, 256]).astype(np.float32)
    archive = zipped(network(OUTPUT | {"nin": 256, "nout": 256, "hasBias": False}), weights.T)
    assert 1e-4 < np.abs(run(archive, x, weights="int8") - x @ weights).max() < 1
