"""ONNX Runtime's exception classes, with its codes and its form of message. All derive from `Error`."""


class Error(Exception):
    """Any failure to load or run a model. A session stays usable after one."""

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


class NoSuchFile(Error):
    _status = "3 : NO_SUCHFILE"


class RuntimeException(Error):
    """A node cannot compute its result from the values that it was given."""

    _status = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(Error):
    """The bytes are not an ONNX model."""

    _status = "7 : INVALID_PROTOBUF"


class NotImplemented(Error):
    """The model may be valid, but ferrule cannot run it."""

    _status = "9 : NOT_IMPLEMENTED"


class InvalidGraph(Error):
    _status = "10 : INVALID_GRAPH"


class ModelLoadCanceled(Error):
    _status = "12 : MODEL_LOAD_CANCELED"


# Never raised, but programs name them in their `except` clauses.
class NoModel(Error): ...


class EngineError(Error): ...


class ModelLoaded(Error): ...


class EPFail(Error): ...


class ModelRequiresCompilation(Error): ...


class NotFound(Error): ...


class DeviceReset(Error): ...


# In the order of ErrorCode, in include/ferrule/error.h.
_ENGINE_ERRORS: dict[str, type[Error]] = {
    "InvalidArgument": InvalidArgument,
    "MissingInput": MissingInput,
    "NoSuchFile": NoSuchFile,
    "FileAccess": Fail,
    "InvalidFormat": InvalidProtobuf,
    "InvalidModel": InvalidGraph,
    "UnsupportedVersion": Fail,
    "UnknownOperator": InvalidGraph,
    "Unsupported": NotImplemented,
    "RunFailed": RuntimeException,
    "OutOfRange": InvalidArgument,
    "Cancelled": Fail,
    "LimitExceeded": Fail,
}


def _from_engine(code: int, cause: str) -> Error:
    name = list(_ENGINE_ERRORS)[code]
    # ONNX Runtime splits these two in ways that the C++ API does not.
    is_foreign = name == "UnknownOperator" and "No Op registered" not in cause
    is_empty = name == "InvalidModel" and "has no graph" in cause
    return (Fail if is_foreign or is_empty else _ENGINE_ERRORS[name])._because(cause)
