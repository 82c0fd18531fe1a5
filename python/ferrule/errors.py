"""ONNX Runtime's exception classes, with its codes and its form of message. All derive from `Error`."""


class Error(RuntimeError):
    """Any failure to load or run a model. A session stays usable after one.

    It is a RuntimeError, which is what ONNX Runtime's IOBinding and OrtValue raise.
    """

    _status = "1 : FAIL"

    @classmethod
    def _because(cls, cause: str) -> "Error":
        return cls(f"[ONNXRuntimeError] : {cls._status} : {cause}")


class Fail(Error):
    """The model is too new, a file cannot be accessed, a limit was reached, or the run was told to stop."""


class InvalidArgument(Error):
    """An input, a name or an option is wrong."""

    _status = "2 : INVALID_ARGUMENT"


class MissingInput(InvalidArgument, ValueError):
    """The feed lacks an input. ONNX Runtime raises ValueError for this."""


class EmptyModel(Fail, InvalidArgument):
    """The file has no graph. ONNX Runtime raises one class or the other, by its release."""

    _status = Fail._status


class ProfileNotWritten(Fail, OSError):
    """The profile's file cannot be written. No part of it is left."""


class NoSuchFile(Error):
    _status = "3 : NO_SUCHFILE"


class RuntimeException(Fail):
    """A node cannot compute its result from the values that it was given. Newer ONNX Runtimes raise Fail for this."""

    _status = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(Error):
    """The bytes are not an ONNX model."""

    _status = "7 : INVALID_PROTOBUF"


class NotImplemented(Error):
    """The model may be valid, but ferrule cannot run it."""

    _status = "9 : NOT_IMPLEMENTED"


class InvalidGraph(Error):
    _status = "10 : INVALID_GRAPH"


class EPFail(Fail):
    """A provider failed. The message names it."""

    _status = "11 : EP_FAIL"


class ModelLoadCanceled(Error):
    _status = "12 : MODEL_LOAD_CANCELED"


class ModelRequiresCompilation(Error):
    _status = "13 : MODEL_REQUIRES_COMPILATION"


class NotFound(Error):
    _status = "14 : NOT_FOUND"


# Never raised, but programs name them in their `except` clauses.
class NoModel(Error): ...


class EngineError(Error): ...


class ModelLoaded(Error): ...


class DeviceReset(Error): ...


# By the C ABI's code.
_CLASSES: dict[int, type[Error]] = {
    1: Fail,
    2: InvalidArgument,
    3: NoSuchFile,
    6: RuntimeException,
    7: InvalidProtobuf,
    9: NotImplemented,
    10: InvalidGraph,
    11: EPFail,
    12: ModelLoadCanceled,
    13: ModelRequiresCompilation,
    14: NotFound,
}
_SUBCLASSES: dict[str, type[Error]] = {"MissingInput": MissingInput, "EmptyModel": EmptyModel}


def _from_engine(code: int, subclass: str, cause: str) -> Error:
    return (_SUBCLASSES[subclass] if subclass else _CLASSES.get(code, Fail))._because(cause)
