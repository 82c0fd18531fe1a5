import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import ferrule
import numpy as np
import pytest
from tiny_models import AFFINE, model, save_with_external_data

pyspark = pytest.importorskip("pyspark")
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("Spark needs Java", allow_module_level=True)

from ferrule.spark import predict  # noqa: E402
from pyspark.errors import PythonException  # noqa: E402
from pyspark.ml.linalg import Vectors  # noqa: E402
from pyspark.sql import SparkSession  # noqa: E402

MASKED = model("""
    g (int64[batch, length] ids, int64[batch, length] mask, int64 offset) => (int64[batch, length] y) {
        shifted = Add(ids, offset)
        y = Mul(shifted, mask)
    }""")


@contextlib.contextmanager
def started(master, scratch, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_HOME", pyspark.__path__[0])
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv(
            "PYTHONPATH", os.pathsep.join([str(Path(ferrule.__file__).parents[1]), str(Path(__file__).parent)])
        )
        settings |= {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.local.dir": str(scratch)}
        with SparkSession.builder.master(master).config(map=settings).getOrCreate() as session:
            yield session


def test_on_spark_connect(tmp_path):
    """In a process of its own, since PySpark cannot go back to its other mode."""
    (tmp_path / "m.onnx").write_bytes(AFFINE)
    program = """
from ferrule.spark import predict
from pyspark.sql import SparkSession
settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
settings["spark.python.unix.domain.socket.enabled"] = "true"
spark = SparkSession.builder.remote("local[1]").config(map=settings).getOrCreate()
assert "connect" in type(spark).__module__
frame = spark.range(5, numPartitions=2).selectExpr("array(id, 1, 0.5d) as x")
print([row.total for row in predict(frame, "m.onnx").collect()])
"""
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(Path(ferrule.__file__).absolute().parents[1]),
    }
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    (expected,) = ferrule.InferenceSession(AFFINE).run(["total"], {"x": [[row, 1, 0.5] for row in range(5)]})
    assert done.stdout.splitlines()[-1] == str(expected.tolist())


class TestLocal:
    @pytest.fixture(scope="class")
    @staticmethod
    def spark(tmp_path_factory):
        # A minimal system has no /etc/hosts, and so no "localhost" for Spark to listen on.
        settings = {"spark.python.unix.domain.socket.enabled": "true"}
        with started("local[1]", tmp_path_factory.mktemp("spark"), **settings) as session:
            yield session

    def test_adds_outputs_from_a_model_that_was_shipped(self, spark, tmp_path):
        path = tmp_path / "m.onnx"
        path.write_bytes(AFFINE)
        frame = spark.range(200, numPartitions=3).selectExpr("id", "named_struct('v', array(id, 1, 0.5d)) as s")
        result = predict(frame, path, inputs={"x": "s.v"}, batch_size=3)
        path.unlink()
        assert result.dtypes[2:] == [("y", "array<float>"), ("total", "float")]
        assert [(r.id, r.y, r.total) for r in result.collect()] == [(i, [i, 2, 1.5], i + 3.5) for i in range(200)]
        assert predict(frame.where("id < 0"), AFFINE, inputs={"x": "s.v"}).collect() == []

    def test_external_data_is_shipped_too(self, spark, tmp_path):
        save_with_external_data(tmp_path / "model")
        result = predict(spark.createDataFrame([([1, 1, 1],)], "x array<int>"), tmp_path / "model/m.onnx")
        shutil.rmtree(tmp_path / "model")
        assert result.first().total == 7

    def test_the_manuals_example(self, spark, tmp_path, monkeypatch):
        page = (Path(__file__).parents[2] / "docs/python.md").read_text()
        [code] = re.findall(r"```python\n(from ferrule.spark .*?)```", page, re.DOTALL)
        monkeypatch.chdir(tmp_path)
        Path("minilm.onnx").write_bytes(
            model("""g (int64[b, n] input_ids) => (float[b, n] last_hidden_state) {
                last_hidden_state = Cast<to = 1>(input_ids) }""")
        )
        names = {"tokens": spark.createDataFrame([([1, 2],)], "ids array<int>")}
        exec(code, names)
        assert names["embedded"].first().embedding == [1, 2]

    def test_rows_of_different_lengths_keep_their_places(self, spark):
        rows = [(list(range(n % 4)), [2] * (n % 4)) for n in range(20)]
        frame = spark.createDataFrame(rows, "ids array<int>, mask array<int>")
        result = predict(frame, MASKED, constants={"offset": 1}, batch_size=2).collect()
        assert [row.y for row in result] == [[2 * i + 2 for i in ids] for ids, _ in rows]

    def test_vectors_strings_and_maps(self, spark):
        content = model("""g (float[1, 2] v, string[1, 1] s) => (seq(map(string, float)) p, string[1, 1] t) {
            p = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(v)  t = Identity(s) }""")
        frame = spark.createDataFrame([(Vectors.dense(1, 2), "é"), (Vectors.sparse(2, {1: 4}), "")], ["v", "s.1"])
        result = predict(frame, content, inputs={"s": "s.1"}, outputs={"p": "scores", "t": "text"}).collect()
        assert [(row.scores, row.text) for row in result] == [({"a": 1, "b": 2}, ["é"]), ({"a": 0, "b": 4}, [""])]

    def test_a_bad_row_fails_the_job_and_names_its_column(self, spark):
        frame = spark.createDataFrame([([1.0, 2.0, 3.0],), (None,)], "features array<float>")
        with pytest.raises(PythonException, match="column 'features'.*null"):
            predict(frame, AFFINE, inputs={"x": "features"}).collect()

    def test_what_the_schemas_rule_out_is_refused_on_the_driver(self, spark):
        frame = spark.createDataFrame([("a", [1.0], 1)], "x string, z array<float>, y int")
        for arguments, message in [
            ({"outputs": {"y": "out"}}, "column 'x'.*expected numbers, found string"),
            ({"inputs": {"x": "z"}}, "column 'y' exists"),
            ({"inputs": {"q": "z"}}, "Invalid input name: 'q'"),
        ]:
            with pytest.raises(ferrule.errors.InvalidArgument, match=message):
                predict(frame, AFFINE, **arguments)


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (AFFINE, {"x": [[1, 2, 3], [1, None, 3]]}, "column 'x'.*holds a null"),
        (AFFINE, {"x": [[1, 2, 3], [1, 2]]}, r"column 'x'.*expected rows of shape \[3\], found \[2\]"),
        (AFFINE, {"x": [[[1], [2, 3]]]}, "column 'x'.*unequal length"),
        (MASKED, {"ids": [[1.5]], "mask": [[1]]}, "column 'ids'.*1.5"),
        (MASKED, {"ids": [[1, 2]], "mask": [[1]]}, "column 'mask'.*'length' is 1, but 2 in column 'ids'"),
    ],
    ids=["null", "short", "ragged", "fraction", "mismatched"],
)
def test_misshapen_rows(content, columns, message):
    import pyarrow as pa
    from ferrule import _arrow

    session = ferrule.InferenceSession(content)
    with pytest.raises(ferrule.errors.InvalidArgument, match=message):
        rows = [_arrow.Rows(a.name, pa.array(columns[a.name]), a) for a in session.get_inputs() if a.name in columns]
        _arrow.run_on_rows(session, rows, {}, session.get_outputs(), 8)


def tokens(row):
    ids = [101, *np.random.default_rng(row).integers(1000, 30000, 2 + row % 7).tolist(), 102]
    return {"input_ids": ids, "attention_mask": [1] * len(ids), "token_type_ids": [0] * len(ids)}


def executor_of_this_worker():
    process = os.getpid()
    while b"CoarseGrainedExecutorBackend" not in Path(f"/proc/{process}/cmdline").read_bytes():
        process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    return process


@pytest.mark.cluster
def test_a_cluster_gives_one_processs_values_and_survives_a_killed_executor(tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    count, killed = 10_000, tmp_path / "killed"

    def summarise(rows):
        executor = executor_of_this_worker()
        for row in rows:
            if row.id == count // 2 + 100 and not killed.exists():
                killed.write_text(str(executor))
                os.kill(executor, signal.SIGKILL)
            yield row.id, executor, np.float32(row.embedding)

    with started("local-cluster[2,1,1024]", tmp_path, **{"spark.scheduler.minRegisteredResourcesRatio": "1"}) as spark:
        frame = spark.createDataFrame(
            spark.sparkContext.parallelize([{"id": i, **tokens(i)} for i in range(count)], 10)
        )
        embedded = predict(frame, path, outputs={"last_hidden_state": "embedding"})
        results = embedded.select("id", "embedding").rdd.mapPartitions(summarise).collect()

    assert [row for row, *_ in results] == list(range(count))
    executors = {executor for _, executor, *_ in results}
    assert int(killed.read_text()) in executors and len(executors) >= 2

    session = ferrule.InferenceSession(path)
    for start in range(0, count, 350):
        for rows in (range(start + offset, min(start + 350, count), 7) for offset in range(7)):  # of one length
            feed = {arg.name: [tokens(row)[arg.name] for row in rows] for arg in session.get_inputs()}
            for row, expected in zip(rows, session.run(None, feed)[0], strict=True):
                np.testing.assert_allclose(results[row][2], expected, rtol=0, atol=1e-5)
