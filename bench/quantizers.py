"""`lissom quantize` beside ONNX Runtime's quantiser: python -m bench.quantizers [CASE...]

Both calibrate on the same data, and are judged on other data against the float32 model, with every model
run by ONNX Runtime. The speed is that on Lissom, on one thread. The peer's models are kept in the cache.

The photographs ship with scikit-image and scikit-learn, which credit their makers. The sentences are those
of scikit-learn's descriptions of its data sets.
"""

import re
import sys
from collections.abc import Callable, Iterator
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import lissom
from bench import tables
from bench.cache import CACHE
from bench.corpus import CASES
from bench.engines import ENGINES, import_onnxruntime
from bench.inputs import Feeds, sentence
from lissom import workbench
from lissom.workbench.quantization.job import best_times

Quantizer = Callable[[Path, Path, list[Feeds]], object]  # takes the source, the target and calibration data

_PHOTOGRAPHS = {
    "calibration": ["astronaut.png", "coffee.png", "motorcycle_left.png", "grass.png", "china.jpg"],
    "test": ["chelsea.png", "rocket.jpg", "camera.png", "coins.png", "flower.jpg", "clock_motion.png"],
}


def crops(part: str, each: int) -> list[Feeds]:
    from PIL import Image

    generator, result = np.random.default_rng(0), []
    for name in _PHOTOGRAPHS[part]:
        package = "sklearn.datasets.images" if name in ("china.jpg", "flower.jpg") else "skimage.data"
        image = Image.open(str(resources.files(package) / name)).convert("RGB")
        for _ in range(each):
            side = int(min(image.size) * generator.uniform(0.5, 1))
            left, top = (int(generator.integers(size - side + 1)) for size in image.size)
            pixels = np.asarray(image.resize((224, 224), box=(left, top, left + side, top + side))) / 255
            normal = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
            result.append({"x": np.ascontiguousarray(normal.transpose(2, 0, 1)[None], np.float32)})
    return result


def sentences() -> list[Feeds]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    files = sorted(Path(str(resources.files("sklearn.datasets.descr"))).glob("*.rst"))
    text = " ".join(" ".join(file.read_text().split()) for file in files)
    found = re.findall(r"[A-Z][a-z]*(?: [\w,'-]+){5,40}\.", text)
    ids = [np.array([tokenizer.encode(line).ids]) for line in dict.fromkeys(found)]
    return [sentence(row.size) | {"input_ids": row} for row in ids]


def ours(method: Any) -> Quantizer:
    def apply(source: Path, target: Path, data: list[Feeds]) -> None:
        calibration = data if method == "static" else None
        workbench.quantize(source, target, method=method, calibration=calibration, check=False)

    return apply


def their_dynamic(**options: Any) -> Quantizer:
    from onnxruntime import quantization

    return lambda source, target, _: quantization.quantize_dynamic(source, target, **options)


def their_static(method: str = "MinMax", **options: Any) -> Quantizer:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self, data: list[Feeds]) -> None:
            self.rest = iter(data)

        def get_next(self) -> Feeds | None:
            return next(self.rest, None)

    def apply(source: Path, target: Path, data: list[Feeds]) -> None:
        model = onnx.load(source)
        if model.opset_import[0].version < 13:  # scales for each channel need that
            model = onnx.version_converter.convert_version(model, 13)
        calibrate = quantization.CalibrationMethod[method]
        quantization.quantize_static(model, target, Reader(data), calibrate_method=calibrate, **options)

    return apply


def their_int4(source: Path, target: Path, _: list[Feeds]) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def their_float16(source: Path, target: Path, _: list[Feeds]) -> None:
    from onnxruntime.transformers import float16, onnx_model

    model = onnx_model.OnnxModel(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.save_model_to_file(str(target))


def contenders(case: str) -> Iterator[tuple[str, str, Quantizer]]:
    """The peer with its defaults, and as its documentation suggests for accuracy."""
    from onnxruntime.quantization import QuantType

    careful = {"per_channel": True, "activation_type": QuantType.QUInt8}
    yield "static", "Lissom", ours("static")
    yield "static", "ORT", their_static()
    if case == "resnet50":
        yield "static", "ORT, per channel", their_static(**careful)
        yield "static", "ORT, per channel, percentile", their_static("Percentile", **careful)
    else:
        only_inputs = {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]}
        tuned = their_static(op_types_to_quantize=["MatMul"], extra_options=only_inputs, **careful)
        yield "static", "ORT, per channel, MatMul's inputs", tuned
        yield "dynamic", "Lissom", ours("dynamic")
        yield "dynamic", "ORT", their_dynamic()
        yield "dynamic", "ORT, per channel", their_dynamic(per_channel=True)
        yield "int4", "Lissom", ours("int4")
        yield "int4", "ORT", their_int4
    yield "float16", "Lissom", ours("float16")
    yield "float16", "ORT", their_float16


def answers(model: Path, data: list[Feeds]) -> np.ndarray:
    """A row for each sample: an image's logits, or the mean of a sentence's token vectors."""
    run = ENGINES["ort"]()(model, 1)
    outputs = (run(feeds)[0] for feeds in data)
    return np.stack([output.reshape(-1, output.shape[-1]).mean(0) for output in outputs])


def choices(case: str, rows: np.ndarray) -> np.ndarray:
    """Each image's class, or each sentence's nearest neighbour."""
    if case == "resnet50":
        return np.asarray(rows.argmax(1))
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray((units @ units.T - 2 * np.eye(len(rows))).argmax(1))


def speed_up(case: str, quantized: Path) -> float:
    options = lissom.SessionOptions(intra_op_num_threads=1)
    sessions = [lissom.InferenceSession(model, options) for model in (CASES[case].model, quantized)]
    before, after = best_times(sessions, CASES[case].feeds() if case == "resnet50" else sentence(128))
    return before / after


def compare(case: str) -> Iterator[list[str]]:
    if case == "resnet50":
        calibration, test = crops("calibration", 6), crops("test", 16)
    else:
        texts = sentences()
        calibration, test = texts[::3], texts[1::3] + texts[2::3]
    source = CASES[case].build().model
    expected = answers(source, test)
    print(f"{case}: {len(calibration)} samples to calibrate, {len(test)} to test", file=sys.stderr)
    yield [case, "float32", "", f"{source.stat().st_size / 1e6:.0f}", "", "", ""]
    for method, name, quantize in contenders(case):
        stem = re.sub(r"\W+", "-", f"{case} {method} {name} {metadata.version('onnxruntime')}")
        target = CACHE / "quantizers" / f"{stem}.onnx"
        if name == "Lissom" or not target.exists():
            target.parent.mkdir(exist_ok=True)
            quantize(source, target, calibration)
        actual = answers(target, test)
        error = np.mean(np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1))
        same = np.mean(choices(case, actual) == choices(case, expected))
        size, gain = target.stat().st_size / 1e6, speed_up(case, target)
        yield [case, method, name, f"{size:.1f}", f"{error:.2g}", f"{same:.0%}", f"{gain:.1f}"]


def main(chosen: list[str]) -> None:
    import_onnxruntime()
    rows = [["case", "method", "quantiser", "MB", "error", "same choice", "speed-up"]]
    for case in chosen or ["minilm-16", "resnet50"]:
        for row in compare(case):
            rows.append(row)
            print(*row, sep="  ", file=sys.stderr)
    print(tables.markdown(rows))
    if not chosen:
        tables.save("quantizers", tables.measured_here(rows, ["onnxruntime"]))


if __name__ == "__main__":
    main(sys.argv[1:])
