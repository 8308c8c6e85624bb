"""What the workbench's tools share."""

import hashlib
import math
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from lissom.workbench import InputError, agreement, files, models
from lissom.workbench.loading import read_outline
from lissom.workbench.precision import Precision
from support import model, random
from support.commands import python


@pytest.fixture
def split_model(tmp_path):
    path = tmp_path / "repository" / "onnx" / "m.onnx"
    path.parent.mkdir(parents=True)
    graph = model("(float[1,32] x) => (float[1,32] y) { y = MatMul(x, w) }", w=random(32, 32))
    onnx.save(graph, path, save_as_external_data=True, location="m.data")
    return path


def test_command_line_imports_no_extra():
    done = python("-c", "import sys, lissom.cli; print(*sys.modules)")
    loaded = set(done.stdout.split())
    assert "lissom.cli" in loaded
    assert not loaded & {"onnx", "onnxruntime", "huggingface_hub", "pyarrow", "ray", "ml_dtypes"}


def test_agreement_measures_distance():
    found = agreement.measure("y", [np.float32([3, 0]), {"a": 4.5}], [np.float32([3, 0]), {"a": 4.0}])
    assert (found.relative_error, found.max_error) == (pytest.approx(0.1), 0.5)
    assert found.within(0.11) and not found.within(0.09)
    assert agreement.measure("y", np.ones(2, ml_dtypes.bfloat16), np.ones(2)).within(0)
    assert agreement.measure("y", *[np.float32([np.nan, np.inf, 0])] * 2).within(0)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([np.inf]), np.float32([-np.inf])),
        (np.zeros(2), np.zeros((1, 2))),
        (np.int32([1]), np.int64([1])),
        (np.int64([2**60]), np.int64([2**60 + 1])),
        (np.array(["a"], object), np.array(["b"], object)),
        ([np.zeros(1)], []),
        (None, np.zeros(1)),
    ],
)
def test_no_tolerance_excuses(actual, expected):
    assert not agreement.measure("y", actual, expected).within(math.inf)


@pytest.mark.parametrize(
    ("nodes", "name", "tolerances"),
    [
        ("y = Neg(x)", "float32", (1e-4, 1e-4)),
        ("h = Cast<to=10>(x)  y = Cast<to=1>(h)", "float16", (0.02, 0.02)),
        ("h = Cast<to=16>(x)  y = Cast<to=1>(h)", "bfloat16", (0.02, 0.02)),
        ("q, y, z = DynamicQuantizeLinear(x)", "quantised", (0.1, 1e-4)),
    ],
)
def test_tolerances_follow_the_types(nodes, name, tolerances):
    onnx.save(model(f"(float x) => (float y) {{ {nodes} }}"), "m.onnx")
    precision = Precision.of(read_outline(Path("m.onnx")))
    assert precision.name == name and (precision.tolerance, precision.node_tolerance) == tolerances


@pytest.mark.parametrize(
    ("element", "dtype", "wide", "too_large"),
    [("bfloat16", ml_dtypes.bfloat16, np.float64, 1e300), ("int4", ml_dtypes.int4, np.int8, 8)],
)
def test_input_of_a_type_that_numpy_lacks(command, element, dtype, wide, too_large):
    onnx.save(model(f"({element}[2] x) => (float[2] y) {{ y = Cast<to=1>(x) }}"), "m.onnx")
    for stored in (dtype, wide):
        np.savez("in.npz", x=np.array([-3, 7], stored))
        command("lissom run m.onnx in.npz -o out.npz")
        assert np.load("out.npz")["y"].tolist() == [-3, 7]
    np.savez("in.npz", x=np.array([0, too_large], wide))
    assert "cannot hold" in command("lissom run m.onnx in.npz", status=1)


def test_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyError), files.replacing(path) as partial:
        partial.write_text("half")
        raise KeyError
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_inputs_are_not_overwritten(tmp_path, split_model):
    (link := tmp_path / "link").symlink_to(split_model)
    for path in (split_model, link, split_model.with_name("m.data")):
        with pytest.raises(InputError, match="will not write over"):
            files.check_output(path, split_model)


@pytest.mark.parametrize(
    "tool", ["run", "inspect", "simplify -o {}/out.onnx", "quantize -o {}/out.onnx", "diff"]
)
def test_no_tool_follows_a_link_out_of_the_models_folder(command, tmp_path, split_model, tool):
    data = split_model.with_name("m.data")
    data.symlink_to(data.rename(tmp_path / "elsewhere.bin"))
    assert "a link leads out" in " ".join(command(f"lissom {tool.format(tmp_path)} {split_model}", 1).split())


@pytest.mark.parametrize("tool", ["simplify", "quantize"])
def test_no_tool_writes_onnx_as_an_ort_file(command, tmp_path, split_model, tool):
    assert "only ONNX" in " ".join(command(f"lissom {tool} {split_model} -o {tmp_path}/m.ort", 1).split())


@pytest.mark.parametrize("address", ["hf://owner/repository", "hf://owner/repository/../m.onnx"])
def test_bad_hub_address(address):
    with pytest.raises(InputError, match="not of the form"):
        models.locate(address)


def test_model_from_a_hub(tmp_path, split_model):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = Path(tmp_path, "repository", self.path.removeprefix("/owner/repository/resolve/main/"))
            found = path.is_relative_to(tmp_path) and path.is_file()
            self.content = path.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
            self.send_header("Content-Length", str(len(self.content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.content)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "cache")}
        found, absent = (
            python("-m", "lissom", "run", f"hf://owner/repository/onnx/{name}", no_proxy="127.0.0.1", **hub)
            for name in ("m.onnx", "absent.onnx")
        )
        server.shutdown()
    assert "[1, 32]" in found.stdout, found.stderr
    assert absent.returncode == 1 and "cannot fetch hf://owner/repository/onnx/absent.onnx" in absent.stderr


@pytest.mark.parametrize(
    ("line", "status"), [("inspect", 0), ("inspect --json", 0), ("diff", 3), ("diff --json", 3)]
)
def test_text_from_a_model_stays_text(command, line, status):
    text = "[red]\x1b[2J\x9b\r"
    graph = model("(float[2] x) => (float[2] y) { n = Neg(x)  y = Sqrt(n) }")
    graph.graph.name = graph.graph.node[1].name = graph.graph.node[1].output[0] = graph.graph.output[
        0
    ].name = text
    onnx.helper.set_model_props(graph, {text: text})
    onnx.save(graph, "m.onnx")
    shown = command(f"lissom {line} m.onnx", status)
    assert "[red]" in shown and not set(shown) & set("\x1b\x9b\r")
