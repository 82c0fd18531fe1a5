import concurrent.futures
import dataclasses
import functools
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ferrule import _feeds, errors
from ferrule._io_binding import IOBinding
from ferrule._memory import OrtDevice
from ferrule._options import RunOptions, SessionOptions, run_settings
from ferrule._ort_value import OrtValue
from ferrule._providers import Choice, Providers, choices_from
from ferrule._session_providers import ProviderQueries
from ferrule._source import Source
from ferrule._types import NodeArg, Type
from ferrule._value_vector import OrtValueVector

_UNSET_VERSION = 2**63 - 1


@dataclasses.dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@functools.cache
def _background() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)), "ferrule")


os.register_at_fork(after_in_child=_background.cache_clear)


def _with_providers(options: SessionOptions, choices: list[Choice] | None) -> SessionOptions:
    if choices is not None:
        options = options._copy()
        options._providers, options._selection = choices, None
    return options


class _NativeSession:
    """What packages read from the native object that ONNX Runtime's class wraps."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self.inputs_meta, self.outputs_meta = session.get_inputs(), session.get_outputs()
        self.overridable_initializers = session.get_overridable_initializers()
        self.model_meta, self.session_options = session.get_modelmeta(), session.get_session_options()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)


class InferenceSession(ProviderQueries):
    """A model, ready to run. Any number of threads may run it at once. It can be pickled, and works after `fork`."""

    # Loading fills the slots. `__dict__` has what a subclass or a user adds, which a pickle takes along.
    __slots__ = (
        *("_engine", "_source", "_model_path", "_model_bytes", "_sess_options", "_model", "_convert"),
        *("_inputs", "_optional_inputs", "_outputs", "_input_types", "_output_names"),
        *("_choices", "_enable_fallback", "_profile_at_exit", "__dict__", "__weakref__"),
    )

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if sess_options is None:
            sess_options = SessionOptions()
        if not isinstance(sess_options, SessionOptions):
            raise TypeError(f"sess_options must be ferrule's SessionOptions, found {type(sess_options)}")
        choices = choices_from(providers, provider_options) if providers else None
        self._load(Source(path_or_bytes), sess_options, choices, bool(int(kwargs.get("enable_fallback", True))))

    @classmethod
    def _from_source(cls, source: Source, options: SessionOptions) -> "InferenceSession":
        session = cls.__new__(cls)
        session._load(source, options)
        return session

    def _load(
        self, source: Source, options: SessionOptions, choices: list[Choice] | None = None, falls_back: bool = False
    ) -> None:
        """`choices`, if given, replace the providers of the options."""
        try:
            self._engine = source.load(_with_providers(options, choices)._engine_settings(), options._cancel.stop)
        except errors.EPFail as error:
            if not (falls_back and choices and " failed to start" in str(error)):
                raise
            warnings.warn(f"{error}. Falling back to the CPU.", stacklevel=3)
            return self._load(source, options, [])
        self._choices = choices
        self._enable_fallback = falls_back
        self._source = source
        # Packages read these three, although they are private in ONNX Runtime.
        self._model_path = source.path
        self._model_bytes = source.content
        self._sess_options = options._copy()

        self._model = self._engine.describe()
        self._inputs, self._optional_inputs, self._outputs = (
            [NodeArg(name, Type.from_engine(declared)) for name, declared in self._model[role]]
            for role in ("inputs", "optional_inputs", "outputs")
        )
        self._input_types = {arg.name: arg._type for arg in self._inputs + self._optional_inputs}
        self._output_names = [arg.name for arg in self._outputs]
        self._convert = functools.partial(_feeds.to_input, self._input_types)

        # Python need not free a session at exit, so the engine's own last chance to write the profile may never come.
        self._profile_at_exit = weakref.finalize(self, self._engine.end_profiling) if options.enable_profiling else None

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Gives the outputs that `output_names` names, or all of them where it is None or empty."""
        # Small models run in microseconds, so the usual call goes straight to the engine.
        if output_names is None:
            output_names = self._output_names
        if type(output_names) is list and type(input_feed) is dict and output_names and run_options is None:
            return self._engine.run(output_names, input_feed, self._convert, None)
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list of names or None, found the string {output_names!r}")
        if not hasattr(input_feed, "keys"):
            raise TypeError(f"input_feed must map names to values, found {type(input_feed).__name__}")
        names = list(output_names) or self._output_names
        return self._engine.run(names, dict(input_feed), self._convert, run_settings(run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, and there calls `callback(outputs, user_data, error)`. `error` is "" on success."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                sys.excepthook(*sys.exc_info())  # nobody waits for the future, so it would hide this

        _background().submit(work)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(output) for output in self.run(output_names, input_dict_ort_values, run_options)]

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: OrtValueVector,
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        """`fetches` gets the outputs, each on its device."""
        binding = self.io_binding()
        for name, value in zip(feed_names, feeds, strict=True):
            binding.bind_ortvalue_input(name, value)
        for name, device in zip(fetch_names, fetch_devices, strict=True):
            binding._bind_output_on(name, device, None, None, None)
        self.run_with_iobinding(binding, run_options)
        fetches[:] = binding.get_outputs()

    _sess = property(_NativeSession)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return list(self._optional_inputs)

    def get_modelmeta(self) -> ModelMetadata:
        model = self._model
        texts = [model[key] for key in ("producer_name", "graph_name", "domain", "description", "graph_description")]
        version = _UNSET_VERSION if model["version"] is None else model["version"]
        return ModelMetadata(*texts, version, dict(model["metadata"]))  # type: ignore[call-arg]

    def get_session_options(self) -> SessionOptions:
        return self._sess_options._copy()

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        """Loads the model again, unless it stays on the CPU."""
        choices = choices_from(providers or [], provider_options)
        if choices or self._engine.providers():
            self._load(self._source, self._sess_options, choices, self._enable_fallback)

    def enable_fallback(self) -> None:
        """A provider that `set_providers` names and that cannot start then gives a warning, and the CPU serves."""
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def end_profiling(self) -> str:
        """Writes the profile and gives the file's name, or "" where profiling is off."""
        if self._profile_at_exit:
            self._profile_at_exit.detach()
        try:
            return os.fsdecode(self._engine.end_profiling())
        except errors.Fail as error:
            raise errors.ProfileNotWritten(*error.args) from None

    def get_profiling_start_time_ns(self) -> int:
        return self._engine.profiling_start()

    def __getstate__(self) -> tuple[Source, SessionOptions, dict[str, Any]]:
        options = _with_providers(self._sess_options._copy(), self._choices)
        options.optimized_model_filepath = ""  # copies would all write the same file
        return self._source, options, vars(self)

    def __setstate__(self, state: tuple[Source, SessionOptions, dict[str, Any]]) -> None:
        source, options, added = state
        self._load(source, options)
        vars(self).update(added)

    def __repr__(self) -> str:
        lines = [f"<ferrule.InferenceSession of {repr(self._model_path) if self._model_path else 'bytes'}"]
        for role, args in ("input   ", self._inputs), ("optional", self._optional_inputs), ("output  ", self._outputs):
            for arg in args:
                shape = "" if arg._type.unwrapped().shape is None else f" {arg.shape}"
                lines.append(f"  {role} {arg.name!r}: {arg.type}{shape}")
        return "\n".join(lines) + ">"
