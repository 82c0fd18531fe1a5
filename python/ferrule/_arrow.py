"""Runs a model on Arrow columns. A row is one item of the model's first axis."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ferrule import errors
from ferrule._session import InferenceSession
from ferrule._types import STRING, Array, Kind, NodeArg, Type, numpy_type


class Rows:
    """A column of numbers, strings or nested lists of them, checked against the input that it feeds."""

    def __init__(self, name: str, column: pa.Array, arg: NodeArg) -> None:
        self.name = name
        self.arg = arg
        self._declared = arg._type.unwrapped()
        count = len(column)
        row_of = np.arange(count)  # for each item at the current depth
        self.shapes = np.empty((count, 0), np.int64)
        while True:
            if column.null_count:
                raise self.error("a row is null" if not self.shapes.size else "a row holds a null")
            if not pa.types.is_nested(column.type):
                break
            lengths = column.value_lengths().to_numpy()
            sizes = np.zeros(count, np.int64)
            sizes[row_of] = lengths
            if (sizes[row_of] != lengths).any():
                raise self.error("a row holds lists of unequal length")
            self.shapes = np.column_stack([self.shapes, sizes])
            column = column.flatten()
            if pa.types.is_nested(column.type):
                row_of = np.repeat(row_of, lengths)
        self._values = self._converted(column)
        self._starts = np.concatenate([[0], np.cumsum(self.shapes.prod(axis=1))])

    def error(self, problem: str) -> errors.Error:
        return column_error(self.name, self.arg, problem)

    def tensor(self, rows: Array) -> Array:
        """The rows must have one shape."""
        parts = [self._values[self._starts[row] : self._starts[row + 1]] for row in rows]
        return np.concatenate(parts).reshape(len(rows), *self._row_shape(self.shapes[rows[0]].tolist()))

    def _converted(self, column: pa.Array) -> Array:
        dtype = numpy_type(self._declared.number)
        if dtype.kind in "iub":
            try:
                column = column.cast(pa.from_numpy_dtype(dtype))  # refuses to change a value
            except pa.ArrowInvalid as error:
                raise self.error(str(error)) from None
        return np.asarray(column.to_numpy(zero_copy_only=False), dtype)

    def _row_shape(self, found: list[int]) -> list[Any]:
        if self._declared.shape is None:
            return found
        wanted = self._declared.shape[1:]
        fixed = {axis: size for axis, size in enumerate(wanted) if isinstance(size, int)}
        if len(found) == len(wanted) and all(found[axis] == size for axis, size in fixed.items()):
            return found
        if len(found) <= 1 and len(fixed) == len(wanted) and math.prod(found) == math.prod(fixed.values()):
            return wanted  # a flat row fills a fixed shape
        raise self.error(f"expected rows of shape {wanted}, found {found}")


def column_error(column: str, arg: NodeArg, problem: str) -> errors.Error:
    return errors.InvalidArgument._because(f"column {column!r}, which feeds the input {arg.name!r}: {problem}")


def _element_type(number: int) -> pa.DataType:
    """Spark has no unsigned integers and no narrow floats."""
    if number == STRING:
        return pa.string()
    dtype = numpy_type(number)
    if "float" in dtype.name:
        return pa.float64() if dtype == np.float64 else pa.float32()
    if dtype.kind == "c":
        raise errors.NotImplemented._because("a column cannot hold complex numbers")
    if dtype.kind == "u":
        return pa.from_numpy_dtype(np.dtype(f"i{min(8, 2 * dtype.itemsize)}"))
    return pa.from_numpy_dtype(dtype if dtype.kind in "ib" else np.int8)


def output_type(arg: NodeArg) -> pa.DataType:
    """Lists, nested as deep as the output's rank after its first axis. One flat list where the rank is unknown."""
    declared = arg._type
    item = declared.content or Type()
    if declared.kind is Kind.SEQUENCE and item.kind is Kind.MAP and item.content:
        return pa.map_(_element_type(item.number), _element_type(item.content.number))
    if declared.kind is not Kind.TENSOR or declared.shape == []:
        raise errors.InvalidArgument._because(f"the output {arg.name!r} has no axis of rows; leave it out of `outputs`")
    result = _element_type(declared.number)
    for _ in range(1 if declared.shape is None else len(declared.shape) - 1):
        result = pa.list_(result)
    return result


def _to_column(value: Any, arg: NodeArg, count: int) -> pa.Array:
    wanted = output_type(arg)
    shape = (len(value),) if isinstance(value, list) else value.shape
    if shape[:1] != (count,):
        raise errors.InvalidArgument._because(f"the output {arg.name!r} has the shape {list(shape)} for {count} rows")
    if isinstance(value, list):
        return pa.array(value, wanted)
    if arg._type.shape is None:
        shape = count, value.size // count
    element = _element_type(arg._type.number)
    plain = value if value.dtype.kind in "Ou" else value.astype(element.to_pandas_dtype(), copy=False)
    column = pa.array(plain.reshape(-1), element)
    for axis in reversed(range(1, len(shape))):
        offsets = pa.array(np.arange(math.prod(shape[:axis]) + 1) * shape[axis], pa.int32())
        column = pa.ListArray.from_arrays(offsets, column)
    return column


def _check_named_sizes(columns: Sequence[Rows], feed: Mapping[str, Array]) -> None:
    """A mask that is shorter than its text might otherwise be broadcast without a word."""
    first: dict[tuple[int, str], tuple[int, str]] = {}
    for column in columns:
        for axis, (name, size) in enumerate(zip(column.arg.shape, feed[column.arg.name].shape, strict=False)):
            if isinstance(name, str):
                other_size, other = first.setdefault((axis, name), (size, column.name))
                if size != other_size:
                    raise column.error(f"a row's {name!r} is {size}, but {other_size} in column {other!r}")


def _batches(columns: Sequence[Rows], batch_size: int) -> Iterator[Array]:
    """Rows of one shape run together, so that none needs padding."""
    groups: dict[bytes, list[int]] = {}
    for row, shapes in enumerate(np.hstack([column.shapes for column in columns])):
        groups.setdefault(shapes.tobytes(), []).append(row)
    for rows in groups.values():
        for start in range(0, len(rows), batch_size):
            yield np.array(rows[start : start + batch_size])


def run_on_rows(
    session: InferenceSession,
    columns: Sequence[Rows],
    constants: Mapping[str, Any],
    outputs: Sequence[NodeArg],
    batch_size: int,
) -> list[pa.Array]:
    """A column for each output. There must be at least one row."""
    batches = list(_batches(columns, batch_size))
    pieces: list[list[pa.Array]] = [[] for _ in outputs]
    for rows in batches:
        feed = {column.arg.name: column.tensor(rows) for column in columns}
        _check_named_sizes(columns, feed)
        try:
            results = session.run([arg.name for arg in outputs], {**feed, **constants})
        except errors.Error as error:
            fed = ", ".join(f"column {column.name!r} as {list(feed[column.arg.name].shape)}" for column in columns)
            raise type(error)(f"{error} (with {fed})") from None
        for piece, result, arg in zip(pieces, results, outputs, strict=True):
            piece.append(_to_column(result, arg, len(rows)))
    order = np.argsort(np.concatenate(batches))
    return [pa.concat_arrays(piece).take(order) for piece in pieces]
