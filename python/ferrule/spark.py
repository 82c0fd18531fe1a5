"""Applies a model to the columns of a Spark DataFrame. Needs `pip install ferrule[spark]`, on the executors too."""

import dataclasses
import functools
import os
import pickle
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

try:
    import pyarrow as pa
    from pyspark import Broadcast, SparkFiles, TaskContext
    from pyspark.ml.functions import vector_to_array
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql import Column, DataFrame, SparkSession, functions, types
    from pyspark.sql.pandas.types import from_arrow_type
except ImportError as error:
    raise ImportError(f"ferrule.spark needs {error.name}: run `pip install 'ferrule[spark]'`") from error

from ferrule import _arrow, errors
from ferrule._options import SessionOptions
from ferrule._session import InferenceSession
from ferrule._source import Source
from ferrule._types import STRING, Kind, NodeArg

__all__ = ["predict"]

# Rows are grouped by shape within this many batches. It bounds the outputs that a worker holds at once.
_BATCHES_PER_WINDOW = 16


@dataclasses.dataclass
class _Model:
    """What is broadcast. Spark keeps one copy in each Python worker, so that is where the session is kept."""

    source: Source
    options: SessionOptions

    @functools.cached_property
    def session(self) -> InferenceSession:
        options = self.options._copy()
        task = TaskContext.get()
        if task is not None and options.intra_op_num_threads == 0:
            options.intra_op_num_threads = task.cpus()
        return InferenceSession._from_source(self.source, options)


@functools.lru_cache(maxsize=4)
def _read_artifact(name: str) -> _Model:
    model: _Model = pickle.loads(Path(SparkFiles.get(name)).read_bytes())
    return model


@dataclasses.dataclass
class _Artifact:
    """Spark Connect has no broadcast variables, so there the model travels as a file of the Spark session."""

    name: str

    @property
    def value(self) -> _Model:
        return _read_artifact(self.name)


def _ship(model: _Model, spark: SparkSession) -> Broadcast[_Model] | _Artifact:
    if not type(spark).__module__.startswith("pyspark.sql.connect"):
        return spark.sparkContext.broadcast(model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"ferrule-{uuid.uuid4().hex}.pickle"
        path.write_bytes(pickle.dumps(model))
        spark.addArtifacts(str(path), file=True)
    return _Artifact(path.name)


@dataclasses.dataclass
class _Task:
    model: Broadcast[_Model] | _Artifact
    inputs: list[tuple[str, NodeArg]]  # their columns come last in each Arrow batch
    constants: dict[str, Any]
    outputs: list[tuple[str, NodeArg]]
    batch_size: int

    def __call__(self, batches: Any) -> Iterator[pa.RecordBatch]:
        window = self.batch_size * _BATCHES_PER_WINDOW
        for batch in batches:
            for start in range(0, batch.num_rows, window):
                yield self._extended(batch.slice(start, window))

    def _extended(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        kept = batch.num_columns - len(self.inputs)
        rows = [_arrow.Rows(name, batch.column(kept + index), arg) for index, (name, arg) in enumerate(self.inputs)]
        wanted = [arg for _, arg in self.outputs]
        added = _arrow.run_on_rows(self.model.value.session, rows, self.constants, wanted, self.batch_size)
        columns = batch.columns[:kept] + added
        return pa.RecordBatch.from_arrays(columns, [_numbered(index) for index in range(len(columns))])


def _numbered(index: int) -> str:
    return f"column_{index}"


def _paired(columns: Mapping[str, str], args: Sequence[NodeArg], role: str) -> list[tuple[str, NodeArg]]:
    by_name = {arg.name: arg for arg in args}
    for name in columns.keys() - by_name.keys():
        raise errors.InvalidArgument._because(f"Invalid {role} name: {name!r}; the model has {list(by_name)}")
    return [(column, by_name[name]) for name, column in columns.items()]


def _input_column(frame: DataFrame, name: str, arg: NodeArg) -> Column:
    """Refuses now, on the driver, what the schemas alone rule out."""
    declared = arg._type.unwrapped()
    if declared.kind is not Kind.TENSOR or declared.shape == []:
        raise _arrow.column_error(name, arg, "the input has no axis of rows; give it in `constants`")
    if declared.shape and isinstance(declared.shape[0], int) and declared.shape[0] != 1:
        raise _arrow.column_error(name, arg, f"the first axis must be free or 1, but is {declared.shape[0]}")
    # A name with a dot is a column if there is one, and otherwise a field of a struct.
    column = functions.col("`{}`".format(name.replace("`", "``")) if name in frame.columns else name)
    found = element = frame.select(column).schema[0].dataType
    if isinstance(found, VectorUDT):
        return functions.when(column.isNotNull(), vector_to_array(column))
    while isinstance(element, types.ArrayType):
        element = element.elementType
    is_text = declared.number == STRING
    if not isinstance(element, types.StringType if is_text else types.NumericType | types.BooleanType):
        raise _arrow.column_error(
            name, arg, f"expected {'strings' if is_text else 'numbers'}, found {found.simpleString()}"
        )
    return column


def predict(
    frame: DataFrame,
    model: str | bytes | os.PathLike[str],
    *,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    constants: Mapping[str, Any] | None = None,
    batch_size: int = 64,
    options: SessionOptions | None = None,
) -> DataFrame:
    """`frame` with a column added for each output of the model. A row is one item of the model's first axis.

    `inputs` and `outputs` map the model's names to columns. An input that is not named reads the column of its own
    name; without `outputs`, every output is added under its own name. `constants` are fed unchanged to every run.
    """
    if batch_size < 1:
        raise errors.InvalidArgument._because(f"batch_size must be at least 1, found {batch_size}")
    shipped = _Model(Source(model), options._copy() if options else SessionOptions())
    session = InferenceSession._from_source(shipped.source, shipped.options)
    shipped.options.optimized_model_filepath = ""

    constants = dict(constants or {})
    required = [arg for arg in session.get_inputs() if arg._type.kind is not Kind.OPTIONAL or arg.name in frame.columns]
    unnamed = {arg.name: arg.name for arg in required if arg.name not in constants}
    fed = _paired({**unnamed, **(inputs or {})}, session.get_inputs() + session.get_overridable_initializers(), "input")
    added = _paired(outputs or {name: name for name in session._output_names}, session.get_outputs(), "output")
    if not fed:
        raise errors.InvalidArgument._because("no column feeds the model")
    names = list(frame.columns)
    for name, arg in added:
        if name in names:
            raise errors.InvalidArgument._because(f"column {name!r} exists: name another for {arg.name!r} in `outputs`")
        names.append(name)

    # mapInArrow cannot take names that repeat or have a dot, so columns go through it by number.
    extended = frame.select("*", *(_input_column(frame, name, arg) for name, arg in fed))
    numbered = extended.toDF(*map(_numbered, range(len(extended.columns))))
    schema = types.StructType(numbered.schema.fields[: len(frame.columns)])
    for _, arg in added:
        schema.add(_numbered(len(schema)), from_arrow_type(_arrow.output_type(arg)))
    if any(arg.shape[:1] == [1] for _, arg in fed):
        batch_size = 1
    task = _Task(_ship(shipped, frame.sparkSession), fed, constants, added, batch_size)
    return numbered.mapInArrow(task, schema).toDF(*names)
