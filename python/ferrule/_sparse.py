"""Sparse tensors. The engine computes on dense ones, so each is expanded when it is fed."""

import dataclasses
import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ferrule import _types, errors
from ferrule._memory import OrtDevice
from ferrule._types import Array


class OrtSparseFormat(enum.IntEnum):
    ORT_SPARSE_UNDEFINED = 0
    ORT_SPARSE_COO = 1
    ORT_SPARSE_CSRC = 2
    ORT_SPARSE_BLOCK_SPARSE = 4

    def __call__(self) -> "OrtSparseFormat":
        """`format` is a method in one of ONNX Runtime's two classes, and a property in the other."""
        return self


@dataclasses.dataclass(frozen=True, eq=False)
class SparseCooView:
    _indices: Array

    def indices(self) -> Array:
        return self._indices


class SparseBlockSparseView(SparseCooView): ...


@dataclasses.dataclass(frozen=True, eq=False)
class SparseCsrView:
    _inner: Array
    _outer: Array

    def inner(self) -> Array:
        return self._inner

    def outer(self) -> Array:
        return self._outer


def _read_only(given: Any, dtype: Any = None) -> Array:
    array: Array = np.asarray(given, dtype)
    view = array.astype(object) if array.dtype.kind in "US" else array.view()
    view.flags.writeable = False
    return view


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise errors.InvalidArgument._because(cause)


class SparseTensor:
    """It shares the memory of the arrays that it is made from."""

    def __init__(self, dense_shape: Sequence[int] | Array, values: Array, form: OrtSparseFormat, view: Any) -> None:
        self._shape = [int(size) for size in dense_shape]
        self._values = _read_only(values)
        self._format = form
        self._view = view

    @staticmethod
    def sparse_coo_from_numpy(
        dense_shape: Sequence[int] | Array, values: Array, coo_indices: Array, ort_device: OrtDevice
    ) -> "SparseTensor":
        """The indices are flat, or have a row for each value."""
        indices = _read_only(coo_indices, np.int64)
        _require(indices.size in (values.size, values.size * len(dense_shape)), "the indices do not fit the values")
        return SparseTensor._on(ort_device, dense_shape, values, OrtSparseFormat.ORT_SPARSE_COO, SparseCooView(indices))

    @staticmethod
    def sparse_csr_from_numpy(
        dense_shape: Sequence[int] | Array,
        values: Array,
        inner_indices: Array,
        outer_indices: Array,
        ort_device: OrtDevice,
    ) -> "SparseTensor":
        view = SparseCsrView(_read_only(inner_indices, np.int64), _read_only(outer_indices, np.int64))
        _require(len(dense_shape) == 2, "a CSR tensor must have two dimensions")
        fits = view.inner().size == values.size and view.outer().size in (0, dense_shape[0] + 1)
        _require(fits, "the indices do not fit the values and the rows")
        return SparseTensor._on(ort_device, dense_shape, values, OrtSparseFormat.ORT_SPARSE_CSRC, view)

    @staticmethod
    def blocksparse_from_numpy(
        dense_shape: Sequence[int] | Array, values: Array, indices: Array, ort_device: OrtDevice
    ) -> "SparseTensor":
        view = SparseBlockSparseView(_read_only(indices, np.int32))
        return SparseTensor._on(ort_device, dense_shape, values, OrtSparseFormat.ORT_SPARSE_BLOCK_SPARSE, view)

    @staticmethod
    def _on(device: OrtDevice, *fields: Any) -> "SparseTensor":
        _require(device.device_type() == OrtDevice.cpu(), "sparse tensors lie in the host's memory only")
        return SparseTensor(*fields)

    @staticmethod
    def _from_dense(dense: Array) -> "SparseTensor":
        indices = np.flatnonzero(dense)
        return SparseTensor.sparse_coo_from_numpy(dense.shape, dense.flat[indices], indices, OrtDevice.make("cpu", 0))

    @property
    def format(self) -> OrtSparseFormat:
        return self._format

    def values(self) -> Array:
        return self._values

    def dense_shape(self) -> list[int]:
        return list(self._shape)

    def data_type(self) -> str:
        return f"sparse_tensor({_types.element_name(_types.element_type(self._values.dtype))})"

    def device_name(self) -> str:
        return "cpu"

    def as_coo_view(self) -> SparseCooView:
        return self._view_as(OrtSparseFormat.ORT_SPARSE_COO)  # type: ignore[no-any-return]

    def as_csrc_view(self) -> SparseCsrView:
        return self._view_as(OrtSparseFormat.ORT_SPARSE_CSRC)  # type: ignore[no-any-return]

    def as_blocksparse_view(self) -> SparseBlockSparseView:
        return self._view_as(OrtSparseFormat.ORT_SPARSE_BLOCK_SPARSE)  # type: ignore[no-any-return]

    get_coo_data = as_coo_view
    get_csrc_data = as_csrc_view
    get_blocksparse_data = as_blocksparse_view

    def to_cuda(self, ort_device: OrtDevice) -> None:
        raise errors.Fail._because("sparse tensors lie in the host's memory only")

    def _get_c_tensor(self) -> "SparseTensor":
        return self

    def _view_as(self, form: OrtSparseFormat) -> Any:
        _require(self._format is form, f"expected {form.name}, found {self._format.name}")
        return self._view

    def _positions(self) -> Array:
        if self._format is OrtSparseFormat.ORT_SPARSE_CSRC:
            rows = np.repeat(np.arange(self._shape[0]), np.diff(self._view.outer()))
            return np.asarray(np.ravel_multi_index((rows, self._view.inner()), self._shape))
        indices = self.as_coo_view().indices()
        if indices.size == self._values.size:
            return np.asarray(np.ravel_multi_index((indices.ravel(),), [math.prod(self._shape)]))
        return np.asarray(np.ravel_multi_index(tuple(indices.reshape(-1, len(self._shape)).T), self._shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Dense. An index that is out of range raises ValueError."""
        dense = np.full(self._shape, "" if self._values.dtype.hasobject else 0, self._values.dtype)
        if self._values.size:
            dense.flat[self._positions()] = self._values.ravel()
        return np.asarray(dense, dtype)
