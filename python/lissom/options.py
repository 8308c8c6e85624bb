"""The settings of a session and of a run, as ONNX Runtime names them."""

from dataclasses import dataclass, field
from enum import IntEnum

from lissom import _engine


class GraphOptimizationLevel(IntEnum):
    """ORT_DISABLE_ALL runs each node as the model spells it. Every other level applies all rewrites."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(kw_only=True, slots=True, eq=False)
class SessionOptions:
    """How a session is made. Changing them later does not change the session."""

    intra_op_num_threads: int = 0
    """The most threads that one run uses. 0 means default_thread_count()."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    log_severity_level: int = -1
    """3 or more silences warnings. -1 follows set_default_logger_severity()."""

    # These ask for files that Lissom does not write, so setting one gives a warning.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    # These steer parts of ONNX Runtime that Lissom has no need of, and change nothing.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"

    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the inputs' free dimensions that have this name."""
        self._dimensions[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keys that Lissom does not know are kept, and change nothing."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key, "SessionOptions")


class RunOptions(_engine.RunControl):
    """Setting `terminate`, from any thread, ends the runs that were given these options."""

    def __init__(self) -> None:
        super().__init__()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key, "RunOptions")


def _entry(entries: dict[str, str], key: str, owner: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return entries[key]
