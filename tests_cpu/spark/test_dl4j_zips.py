"""The stages score and train a DL4J zip, whose masks no column feeds."""

import zipfile

import numpy as np

import ndgraph
from dl4j.zips import layer, loss, network, zipped

random = np.random.default_rng(23)
W, B, X, Y = (random.normal(size=shape).astype(np.float32) for shape in ([3, 2], [2], [8, 3], [8, 2]))


def test_a_zip_is_scored_trained_and_written_back(spark, stages, tmp_path):
    (path := tmp_path / "model.zip").write_bytes(
        zipped(network(layer("OutputLayer", nin=3, nout=2, lossFn=loss())), W.T, B)
    )
    data = spark.createDataFrame(zip(X.tolist(), Y.tolist(), strict=True), "x array<float>, y array<float>")
    columns = {"inputs": {"input": "x"}, "outputs": {"output": "guess"}}
    scored = stages.transformer(path, **columns).transform(data).collect()
    np.testing.assert_allclose([row.guess for row in scored], X @ W + B, atol=1e-5)

    estimator = stages.estimator(path, **columns, labels={"output_labels": "y"}, epochs=1, batchSize=len(X))
    estimator.fit(data).getGraph().save(tmp_path / "trained.zip")
    # The layer's own updater is SGD at a rate of 1, and its loss is the mean of each row's squared errors.
    slope = 2 * (X @ W + B - Y) / len(X)
    vector = ndgraph.load_array(zipfile.ZipFile(tmp_path / "trained.zip").extract("coefficients.bin", tmp_path))
    np.testing.assert_allclose(np.ravel(vector), [*(W - X.T @ slope).T.flat, *(B - slope.sum(0))], atol=1e-5)
