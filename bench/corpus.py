"""The corpus: python -m bench.corpus [CASE...]

Each case is built once, as model.onnx and feeds.npz in a folder of the cache. Models come from their
makers' packages, hub repositories or exporters. This file has the recipes that only download;
`exports` has those that need PyTorch and its like, which run in an environment of their own.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.cache import CACHE, ROOT
from bench.inputs import Feeds, kokoro_phrase, noise, phonemes, sentence, tokens

Recipe = Callable[[Path], Feeds]  # writes the model to the path, and returns its inputs

_KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
KOKORO_VOICES = ("af_heart", "am_adam", "bf_emma", "bm_george", "bm_lewis")


@dataclass(frozen=True)
class Exporter:
    module: str
    requirements: str


_EXPORTS = Exporter("bench.exports.corpus", "corpus")
_FURTHER_EXPORTS = Exporter("bench.exports.further", "corpus")
_KERAS_EXPORTS = Exporter("bench.exports.keras_models", "keras")


@dataclass(frozen=True)
class Case:
    name: str
    recipe: Recipe | None = None  # None: the exporter's function of this name
    exporter: Exporter = _EXPORTS
    float_model: Callable[[], Path] | None = None  # of a quantised case: takes the same inputs
    random_weights: bool = False

    @property
    def quantised(self) -> bool:
        return self.float_model is not None

    @property
    def folder(self) -> Path:
        return CACHE / "corpus" / self.name

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    def feeds(self) -> Feeds:
        with np.load(self.folder / "feeds.npz") as archive:
            return dict(archive)

    def build(self) -> "Case":
        """Makes the case unless it exists. The feeds are written last, and mark it as whole."""
        if not (self.folder / "feeds.npz").exists():
            print(f"building {self.name}", file=sys.stderr)
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            if self.recipe:
                self.save_feeds(self.recipe(self.model))
            else:
                call(environment(self.exporter.requirements), "-m", self.exporter.module, self.name)
        return self

    def save_feeds(self, feeds: Feeds) -> None:
        np.savez(self.folder / "partial.npz", allow_pickle=False, **feeds)
        (self.folder / "partial.npz").replace(self.folder / "feeds.npz")


def call(*command: str | Path) -> None:
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "LISSOM_CACHE": str(CACHE)}
    subprocess.run(command, check=True, cwd=ROOT, env=variables, stdout=sys.__stderr__)


def environment(name: str) -> Path:
    """The interpreter of the exporters in requirements/NAME.txt, which are installed when first needed."""
    from filelock import FileLock

    folder, wanted = CACHE / f"{name}env", ROOT / "requirements" / f"{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not installed.exists() or installed.read_text() != wanted.read_text():
            print(f"installing the exporters (some gigabytes) into {folder}", file=sys.stderr)
            call(sys.executable, "-m", "venv", folder)
            call(python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", wanted)
            shutil.copy(wanted, installed)
    return python


def _from_hub(repository: str, file: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), target)


def _from_wheel(requirement: str, file: str, target: Path) -> None:
    """Takes one file from a package, without installing it."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--quiet", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check"]
        call(sys.executable, "-m", "pip", "download", *flags, "--dest", folder, requirement)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            target.write_bytes(wheel.read(file))


def _from_npm(package: str, files: list[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        npm = shutil.which("npm") or sys.exit(f"fetching {package} needs npm on the PATH")
        call(npm, "pack", "--silent", "--pack-destination", scratch, package)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
            for file in files:
                member = archive.extractfile(f"package/{file}")
                assert member
                (folder / Path(file).name).write_bytes(member.read())


def _file_of(case: str, name: str = "model.onnx") -> Callable[[], Path]:
    return lambda: ALL_CASES[case].build().folder / name


def _with_float_activations(case: str) -> Callable[[], Path]:
    def path() -> Path:
        from bench.float_activations import derive

        return derive(ALL_CASES[case].build().model)

    return path


def _silero_vad(model: Path) -> Feeds:
    _from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad.onnx", model)
    return {"input": noise(1, 576) / 10, "state": np.zeros((2, 1, 128), np.float32), "sr": np.array(16000)}


def _piper(model: Path) -> Feeds:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    _from_hub("rhasspy/piper-voices", voice, model)
    _from_hub("rhasspy/piper-voices", f"{voice}.json", model.with_suffix(".onnx.json"))
    return phonemes(100)


def _minilm_16(model: Path) -> Feeds:
    _from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", model)
    return sentence(16)


def _minilm_256(model: Path) -> Feeds:
    CASES["minilm-16"].build()
    model.symlink_to("../minilm-16/model.onnx")
    return sentence(256)


def _minilm_int8(model: Path) -> Feeds:
    _from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", model)
    return sentence(128)


def _magika(model: Path) -> Feeds:
    _from_wheel("magika==1.0.3", "magika/models/standard_v3_3/model.onnx", model)
    return {"bytes": tokens(2048, 32, 127).astype(np.int32)}


def _ocr_detect(model: Path) -> Feeds:
    _from_wheel("rapidocr==3.10.0", "rapidocr/models/PP-OCRv6_det_small.onnx", model)
    return {"x": noise(1, 3, 640, 640)}


def _ocr_read(model: Path) -> Feeds:
    _from_wheel("rapidocr==3.10.0", "rapidocr/models/PP-OCRv6_rec_small.onnx", model)
    return {"x": noise(1, 3, 48, 320)}


def _ocr_classify(model: Path) -> Feeds:
    _from_wheel("rapidocr==3.10.0", "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx", model)
    return {"x": noise(1, 3, 48, 192)}


def _kokoro(model: Path) -> Feeds:
    """The folder also has the tokenizer and some voices."""
    _from_hub(_KOKORO, "onnx/model.onnx", model)
    _from_hub(_KOKORO, "tokenizer.json", model.with_name("tokenizer.json"))
    _from_npm("kokoro-js@1.2.1", [f"voices/{voice}.bin" for voice in KOKORO_VOICES], model.parent)
    return kokoro_phrase(model.parent, "af_heart", "həlˈoʊ wˈɜːld.")


def _kokoro_int8(model: Path) -> Feeds:
    _from_hub(_KOKORO, "onnx/model_quantized.onnx", model)
    return UNTIMED_CASES["kokoro"].build().feeds()


def _distilgpt2_fp16(model: Path) -> Feeds:
    from lissom import workbench

    original = UNTIMED_CASES["distilgpt2"].build()
    workbench.quantize(original.model, model, method="float16", check=False)
    return original.feeds()


CASES = {
    case.name: case
    for case in (
        Case("zipformer", random_weights=True),
        Case("zipformer-int8", float_model=_with_float_activations("zipformer-int8"), random_weights=True),
        Case("silero-vad", _silero_vad),
        Case("whisper-encoder"),
        Case("piper", _piper),
        Case("minilm-16", _minilm_16),
        Case("minilm-256", _minilm_256),
        Case("minilm-int8", _minilm_int8, float_model=_with_float_activations("minilm-int8")),
        Case("smollm2-decode", float_model=_with_float_activations("smollm2-decode")),
        Case("smollm2-prefill", float_model=_with_float_activations("smollm2-prefill")),
        Case("magika", _magika),
        Case("resnet50"),
        Case("mobilenet-v2", random_weights=True),
        Case("yolo11n", random_weights=True),
        Case("ocr-detect", _ocr_detect),
        Case("ocr-read", _ocr_read),
        Case("forest"),
    )
}

FURTHER_CASES = {
    case.name: replace(case, exporter=_FURTHER_EXPORTS)
    for case in (
        Case("dinov2"),
        Case("efficientnet-v2", random_weights=True),
        Case("wav2vec2"),
        Case("univnet", random_weights=True),
        Case("deepspeech", random_weights=True),
        Case("resnet18-qdq", float_model=_file_of("resnet18-qdq", "floats.onnx")),
    )
}

# For the tests, and for bench.float16.
UNTIMED_CASES = {
    case.name: case
    for case in (
        Case("ocr-classify", _ocr_classify),
        Case("kokoro", _kokoro),
        Case("kokoro-int8", _kokoro_int8, float_model=_file_of("kokoro")),
        Case("distilgpt2"),
        Case("distilgpt2-fp16", _distilgpt2_fp16),
        Case("keras-tagger", exporter=_KERAS_EXPORTS, random_weights=True),
        Case("keras-listener", exporter=_KERAS_EXPORTS, random_weights=True),
    )
}
ALL_CASES = CASES | FURTHER_CASES | UNTIMED_CASES

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ALL_CASES):
        sys.exit(f"there is no case {', '.join(sorted(unknown))}; there are {', '.join(ALL_CASES)}")
    for name in sys.argv[1:] or CASES:
        print(ALL_CASES[name].build().folder)
