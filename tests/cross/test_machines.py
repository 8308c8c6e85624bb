"""Cross builds on their machines, emulated where need be. Pick some with -k."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
from bench import answers
from bench.cache import ROOT
from bench.corpus import CASES
from bench.engines import load_reference
from conformance import test_node_cases as nodes
from cross import batch
from cross.batch import Failure, Job
from cross.machines import MACHINES
from support import assert_same, model, ramp, random
from tools.release.build import Build
from tools.release.programs import output_of

pytestmark = pytest.mark.cross

NO_SUCH_FILE = 3


@pytest.fixture(scope="module", params=MACHINES)
def machine(request):
    return MACHINES[request.param]


def outputs_of(machine, jobs, folder):
    results = batch.run(machine, jobs, folder)
    assert not [result for result in results if isinstance(result, Failure)]
    return [outputs for (outputs,) in results]


def test_kernels(machine):
    printed = machine.run(machine.program("tests/cross/cross_kernels_test"), "--gtest_brief=1").stdout
    assert "[  PASSED  ]" in printed


def node_fault(case, result):
    if isinstance(result, Failure):
        return result
    try:
        for outputs, (_, all_expected) in zip(result, case.data_sets, strict=True):
            for output, expected in zip(outputs, all_expected, strict=True):
                assert_same(output, expected, nodes.relative_tolerance(case, expected), case.atol)
    except AssertionError as error:
        return str(error).strip()[:400]
    return None


def test_node_cases(machine, tmp_path):
    """Each with rewrites on and off, but for the exceptions that hold on every machine."""
    chosen = [
        (name, mode)
        for name in nodes.CASES
        for mode in nodes.LEVELS
        if not any(nodes.excuses(pattern, name, mode) for pattern in nodes.EXCEPTIONS)
    ]
    jobs = [
        Job(
            nodes.CASES[name].model,
            [inputs for inputs, _ in nodes.CASES[name].data_sets],
            rewrite=mode == "on",
        )
        for name, mode in chosen
    ]
    results = zip(chosen, batch.run(machine, jobs, tmp_path), strict=True)
    faults = [
        f"{name}-{mode}: {fault}"
        for (name, mode), result in results
        if (fault := node_fault(nodes.CASES[name], result))
    ]
    assert len(chosen) > 3000
    if faults:
        pytest.fail("\n".join([f"{len(faults)} of {len(chosen)} failed:", *faults[:40]]), pytrace=False)


@pytest.mark.parametrize("name", ["silero-vad", "minilm-16"])
def test_model(machine, name, tmp_path):
    case = CASES[name].build()
    feeds = case.feeds()
    inputs = [feeds[value.name] for value in lissom.InferenceSession(case.model).get_inputs()]
    (outputs,) = outputs_of(machine, [Job(case.model, [inputs], threads=2)], tmp_path)
    assert answers.fault(outputs, load_reference(case.model)(feeds)) is None


def test_a_saved_model_means_the_same_here(machine, tmp_path):
    weights = {"w": random(64, 80), "h": random(80, dtype=np.float16), "i": ramp(80, dtype=np.int64) << 33}
    graph = model(
        """(float[2,64] x) => (float[2,80] y, int64[2,80] z) {
            t = MatMul(x, w)  b = Cast<to=1>(h)  u = Add(t, b)  y = LeakyRelu<alpha=0.25>(u)
            n = Cast<to=7>(y)  z = Add(n, i) }""",
        **weights,
    )
    x = random(2, 64)
    (outputs,) = outputs_of(machine, [Job(graph.SerializeToString(), [[x]], save_as="saved.onnx")], tmp_path)
    expected = lissom.InferenceSession(graph.SerializeToString()).run(None, {"x": x})
    assert_same(outputs, expected, atol=1e-5)
    assert_same(lissom.InferenceSession(tmp_path / "saved.onnx").run(None, {"x": x}), expected)


def test_the_runner_chooses_its_kernels_and_reads_and_writes_npy(machine, tmp_path):
    (tmp_path / "平方.onnx").write_bytes(
        model("(float[3] x) => (float[3] y) { y = Mul(x, x) }").SerializeToString()
    )
    for x in (np.float32([1, 2, 3]), np.array([4, 5, 6], ">f4")):  # the second replaces the first's file
        np.save(tmp_path / "é.npy", x)
        arguments = "平方.onnx", "é.npy", "--runs", "0", "--output", "."
        printed = machine.run(machine.program("lissom-run"), *arguments, folder=tmp_path).stdout
        assert np.load(tmp_path / "output_0.npy").tolist() == (x * x).tolist()
    assert f"({machine.instruction_set or lissom.instruction_set()}," in printed


def test_the_c_library_takes_any_path(machine, tmp_path):
    build, windows = Build(machine.target), machine.target.system == "Windows"
    machine.program("lissom-run")
    library = shutil.copy(next(build.folder.glob(f"**/{machine.target.shared_library}")), tmp_path)
    linked = (
        [next(build.folder.glob("**/onnxruntime.lib")), "-municode"] if windows else [library, "-dynamic"]
    )
    program = tmp_path / machine.target.executable("use_paths")
    compiler = build.compiler("cc"), f"-I{ROOT}/include"
    output_of(*compiler, Path(__file__).with_name("use_paths.c"), *linked, "-o", program)

    folder = Path("modèle 🙂", *["長い名前" * 10] * 7)  # longer than Windows' MAX_PATH
    (tmp_path / folder / "weights").mkdir(parents=True)
    output_of(
        *compiler, "-shared", "-fPIC", ROOT / "tests/ort/custom_operators.c", "-o", tmp_path / "operators.so"
    )
    (tmp_path / "operators.so").rename(tmp_path / "opérateurs.dll")
    graph = model(
        "(float[1,4] x) => (float[1,4] y) { t = Add(x, w)  y = test.Scale<factor=2.0>(t) }", w=ramp(4)
    )
    onnx.save(
        graph,
        tmp_path / folder / "m.onnx",
        save_as_external_data=True,
        location="weights/ü",
        size_threshold=0,
    )

    def use(name):
        paths = folder / name, "./opérateurs.dll", folder / "saved.onnx", folder / "trace"
        return machine.run(program, *paths, check=False, folder=tmp_path, LD_LIBRARY_PATH=str(tmp_path))

    done = use("m.onnx")
    assert (done.returncode, done.stdout) == (0, "2 6 10 14"), done.stderr
    assert [node.op_type for node in onnx.load(tmp_path / folder / "saved.onnx").graph.node] == [
        "Add",
        "Scale",
    ]
    assert json.loads(next((tmp_path / folder).glob("trace_*.json")).read_text())
    absent = use("absent.onnx")
    assert absent.returncode == NO_SUCH_FILE and "modèle 🙂" in absent.stderr


@pytest.mark.parametrize("location", ["../w", r"..\w", r"a\..\..\w", r"\w", r"Z:\w", "Z:w"])
def test_external_data_stays_in_the_models_folder_on_windows(location, tmp_path):
    graph = model("(float[4] x) => (float[4] y) { y = Add(x, w) }", w=ramp(4))
    weight = graph.graph.initializer[0]
    (tmp_path / "w").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "m.onnx").write_bytes(graph.SerializeToString())
    (result,) = batch.run(MACHINES["windows"], [Job(Path("model/m.onnx"), [])], tmp_path)
    assert "is not inside the model's folder" in result
