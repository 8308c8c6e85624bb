"""quantize: from a float32 model to a smaller one, with what that gained and cost."""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import onnx

from lissom import _engine
from lissom.session import InferenceSession
from lissom.workbench import agreement, feeds, files, models
from lissom.workbench.agreement import Agreement
from lissom.workbench.errors import InputError
from lissom.workbench.progress import Progress, silent
from lissom.workbench.quantization import half, static, weights
from lissom.workbench.quantization.calibration import Data, Samples
from lissom.workbench.quantization.editor import Editor, label, operator
from lissom.workbench.quantization.ranges import Statistics
from lissom.workbench.staging import staging, stored_files

Method: TypeAlias = Literal["dynamic", "static", "int4", "float16"]

_LEAST_OPSET = {"dynamic": 11, "static": 13, "int4": 7, "float16": 7}
# Sound results stay under these: see the table in docs/performance.md.
_MAX_ERRORS = {"dynamic": 0.25, "static": 0.25, "int4": 0.35, "float16": 0.05}
_BLOCK_SIZES = (16, 32, 64, 128, 256)
_LARGEST_MESSAGE = 2_000_000_000
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN")


@dataclass(frozen=True)
class QuantizeReport:
    output: Path | None
    """None if the model was not `acceptable`, in which case nothing is written."""
    method: Method
    acceptable: bool
    """False if `error` exceeds `max_error`, or if an output has gained a NaN or an infinity."""
    max_error: float
    quantized: dict[str, int]
    """The nodes of each operator that were changed."""
    left: dict[str, int]
    """Those that still multiply by float32 weights."""
    samples: int
    """Of calibration data."""
    bytes_before: int
    bytes_after: int
    seconds_before: float | None
    """The best time of a run. None without the check, like all that follows is empty."""
    seconds_after: float | None
    agreement: list[Agreement]
    error: float | None
    """The worst output's relative error, or its share of changed labels. Infinite if its shape changed."""
    made_up: list[str]
    on_calibration_data: bool
    """Whether the errors were measured on the first calibration sample, for want of other inputs."""


def quantize(
    model: models.Source,
    output: str | os.PathLike[str],
    inputs: feeds.Feeds = None,
    *,
    method: Method | None = None,
    calibration: Data | None = None,
    samples: int | None = None,
    clip: bool = True,
    keep: Sequence[str] = (),
    block_size: int = 32,
    reduce_range: bool = False,
    freeze: bool = False,
    check: bool = True,
    max_error: float | None = None,
    threads: int = 0,
    progress: Progress = silent,
) -> QuantizeReport:
    """Simplifies and quantises a model, then compares it with the original on `inputs`.

    `method` is by default "static" with `calibration` data, of which at most `samples` rows are used, and
    "dynamic" without. `clip` lets a static range leave out rare extremes. `keep` has the names, patterns
    or operators of nodes that stay in float32. `reduce_range` gives 8-bit weights only 7 bits.
    Nothing is written if an output's error exceeds `max_error`, whose default depends on the method.
    """
    method = method or ("dynamic" if calibration is None else "static")
    _check_arguments(method, calibration, samples, block_size, check, max_error)
    max_error = _MAX_ERRORS[method] if max_error is None else max_error
    path, output = models.locate(model), Path(output)
    sources = stored_files(path)
    with staging(output, [*sources, *feeds.as_inputs(inputs).files()]) as stage:
        progress("simplifying")
        draft = _prepared(path, stage.scratch, _LEAST_OPSET[method], freeze)
        editor = Editor(draft, _kept([keep] if isinstance(keep, str) else keep, path, draft))
        original = InferenceSession(path, models.options(threads))
        data = None if calibration is None else Samples(calibration, original, samples)
        limit = 64 if reduce_range else 127

        def observe(wanted: Mapping[str, Statistics]) -> None:
            assert data
            files.check_output(output, None, data.files)
            data.observe(_watching(list(wanted), stage.scratch, threads), wanted, progress)
            files.check_output(output, None, data.files)  # an iterator names its files only now
            progress("quantising")

        progress("quantising")
        match method:
            case "static":
                static.static(editor, observe, limit, clip)
            case "dynamic":
                weights.dynamic(editor, limit)
            case "int4":
                weights.int4(editor, block_size)
            case "float16":
                half.float16(editor)
        if method != "float16":
            weights.tables(editor)
        left = _float_products(editor)
        if not editor.changed:
            raise InputError(_why_nothing(method, left, original, freeze))
        _save(editor.finish(), stage.model)

        reused = data.first if data and feeds.as_inputs(inputs) == feeds.Inputs() else None
        trial = _Trial(None, None, [], None, [])
        if check:
            progress("comparing")
            trial = _try(original, InferenceSession(stage.model, models.options(threads)), reused or inputs)
        gained_nan = any("NaN" in found.mismatch for found in trial.agreement)
        acceptable = not gained_nan and (trial.error or 0) <= max_error
        size = stage.size()
        if acceptable:
            stage.commit()
    return QuantizeReport(
        output=output if acceptable else None,
        method=method,
        acceptable=acceptable,
        max_error=max_error,
        quantized=dict(editor.changed.most_common()),
        left=left,
        samples=data.count if data else 0,
        bytes_before=sum(source.stat().st_size for source in sources),
        bytes_after=size,
        on_calibration_data=check and bool(reused),
        **vars(trial),
    )


def _check_arguments(
    method: str, data: Data | None, samples: int | None, block_size: int, check: bool, error: float | None
) -> None:
    if method not in get_args(Method):
        raise InputError(f"there is no method '{method}'; there are {', '.join(get_args(Method))}")
    if method == "static" and data is None:
        raise InputError("static quantisation needs calibration data")
    if method != "static" and data is not None:
        raise InputError(f"the method '{method}' has no use for calibration data")
    if samples is not None and samples < 1:
        raise InputError(f"calibration cannot take {samples} samples")
    if block_size not in _BLOCK_SIZES:
        raise InputError(f"the block size is one of {', '.join(map(str, _BLOCK_SIZES))}, not {block_size}")
    if error is not None and not check:
        raise InputError("a limit to the error needs the check")


def _prepared(path: Path, scratch: Path, least_opset: int, freeze: bool) -> onnx.ModelProto:
    """Simplified, which makes constants of all weights and folds batch normalisation into them."""
    _engine.simplify(os.fsencode(path), os.fsencode(scratch), {}, freeze, expands_weights=True)
    model = models.read(scratch, external_data=False)
    opset = next((entry.version for entry in model.opset_import if not entry.domain), least_opset)
    if opset < least_opset:
        try:
            model = onnx.version_converter.convert_version(model, least_opset)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise InputError(
                f"the model has opset {opset}, and cannot be given {least_opset}: {error}"
            ) from None
        model.ir_version = max(model.ir_version, 7)
        scratch.write_bytes(model.SerializeToString())
        _engine.simplify(os.fsencode(scratch), os.fsencode(scratch), {}, False)
    elif not scratch.with_name(f"{scratch.name}.data").exists():
        return model
    return models.read(scratch)


def _kept(patterns: Sequence[str], original: Path, draft: onnx.ModelProto) -> set[str]:
    """Simplifying keeps a product's name, but may change its operator."""
    if not patterns:
        return set()
    graphs = [draft.graph] if original.suffix == ".ort" else [draft.graph, models.read(original, False).graph]
    nodes = {(label(node), node.op_type) for graph in graphs for node in models.nodes(graph)}
    kept: set[str] = set()
    for pattern in patterns:
        found = {name for name, op in nodes if pattern in (name, op) or fnmatchcase(name, pattern)}
        if not found:
            raise InputError(f"no node has a name or an operator that matches '{pattern}'")
        kept |= found
    return kept


def _watching(names: Sequence[str], scratch: Path, threads: int) -> InferenceSession:
    """A session on the model that is saved in `scratch`, with these tensors as outputs too."""
    model = models.read(scratch, external_data=False)
    known = {value.name for value in (*model.graph.input, *model.graph.output)}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in known)
    scratch.write_bytes(model.SerializeToString())
    return InferenceSession(scratch, models.options(threads))


def _float_products(editor: Editor) -> dict[str, int]:
    def has_weights(node: onnx.NodeProto) -> bool:
        tensors = map(editor.tensor, node.input[:2])
        return any(tensor and tensor.data_type == onnx.TensorProto.FLOAT for tensor in tensors)

    nodes = models.nodes(editor.model.graph)
    return dict(
        Counter(n.op_type for n in nodes if operator(n) in _WEIGHTED and has_weights(n)).most_common()
    )


def _why_nothing(method: Method, left: Mapping[str, int], original: InferenceSession, freeze: bool) -> str:
    reason = f"the method '{method}' finds no float32 weights to quantise"
    if "Conv" in left and method in ("dynamic", "int4"):
        return f"{reason}: convolutions need 'static' or 'float16'"
    if original.get_overridable_initializers() and not freeze:
        return f"{reason}: the model lists its weights as inputs, and --freeze makes them constants"
    return reason


def _save(model: onnx.ModelProto, path: Path) -> None:
    large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _LARGEST_MESSAGE
    onnx.save(model, path, "protobuf", save_as_external_data=large, location=f"{path.name}.data")


@dataclass(frozen=True)
class _Trial:
    seconds_before: float | None
    seconds_after: float | None
    agreement: list[Agreement]
    error: float | None
    made_up: list[str]


def _try(original: InferenceSession, quantized: InferenceSession, inputs: feeds.Feeds) -> _Trial:
    values, made_up = feeds.gather(quantized, inputs)
    with feeds.blaming_made_up(values, made_up):
        expected, actual = original.run(None, values), quantized.run(None, values)
    names = [value.name for value in original.get_outputs()]
    before, after = best_times([original, quantized], values)
    agreements = agreement.measure_all(names, actual, expected)
    return _Trial(before, after, agreements, max(map(_error, agreements, expected), default=0.0), made_up)


def _error(found: Agreement, expected: Any) -> float:
    """Texts and wide integers are labels, between which distance means nothing. Narrow ones are signals."""
    if not found.unequal or not isinstance(expected, np.ndarray):
        return max(found.relative_error, float(found.unequal > 0))
    is_signal = expected.dtype.kind in "iu" and expected.itemsize <= 2
    return found.relative_error if is_signal else found.unequal / expected.size


def best_times(sessions: Sequence[Any], values: Mapping[str, Any]) -> list[float]:
    """They take turns, so that a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in sessions]
    while len(times[0]) < 4 or (len(times[0]) < 100 and sum(map(sum, times)) < 0.5):
        for session, own in zip(sessions, times, strict=True):
            for _ in range(2):  # the first brings its weights back to the cache
                started = time.perf_counter()
                session.run(None, values)
                own.append(time.perf_counter() - started)
    return [min(own) for own in times]
