"""Model packages on the CPU. tests/providers has the choice among a provider's variants."""

import ctypes as c
import json
import shutil
from pathlib import Path

import onnx
import onnxruntime
import pytest

import lissom
from ort.abi import FAIL, Handle
from ort.behaviour.front_ends import in_c_with_oracle, model, with_oracle
from support import assert_same, ramp

CPU, FOLDER_KEY = "CPUExecutionProvider", "session.model_external_initializers_file_folder_path"
NO_SUCH_FILE = 3
X, W = ramp(2, 512), ramp(512) + 1
DIGEST = "ab" * 32
in_python_with_oracle = pytest.mark.parametrize("ort", ["python", "oracle-python"], indirect=True)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def describe(**settings):
    write("package/net/cpu/ort.json", {"model_file": "model.onnx"} | settings)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A package whose model has its weights in a shared asset."""
    monkeypatch.chdir(tmp_path)
    components = {
        "net": "net",
        "é\t😀": {"variants": {"any": {}}, "additional_metadata": [-1.5e3, None, True]},
    }
    write("package/manifest.json", {"schema_version": "1.0", "components": components})
    variants = {
        "other": {"ep": "QNNExecutionProvider"},
        "npu": {"ep": CPU, "device": "npu"},
        "cpu": {"ep": CPU, "device": "cpu", "executor_info": {"ort": "ort.json", "else": {}}},
        "later": {"ep": CPU},
    }
    write("package/net/component.json", {"variants": variants})
    describe(session_options={FOLDER_KEY: f"sha256:{DIGEST}", "session.intra_op_num_threads": "1"})
    graph = model("(float[N,512] x) => (float[N,512] y) { y = Mul(x, w) }", w=W)
    onnx.save(graph, "package/net/cpu/model.onnx", save_as_external_data=True, location="w.data")
    Path(f"package/shared_assets/sha256-{DIGEST}").mkdir(parents=True)
    shutil.move("package/net/cpu/w.data", f"package/shared_assets/sha256-{DIGEST}")
    return Path("package").resolve()


def selected(ort, root, component="net"):
    return ort.ModelPackageContext(str(root)).select_component(
        component, ort.ModelPackageOptions(ort.options())
    )


def answers(ort, chosen, options=None):
    if ort.name.endswith("c"):
        return chosen.answers(options, {"x": X}, ["y"])
    return chosen.create_session(options).run(None, {"x": X})


@with_oracle
def test_a_package_lists_its_contents(ort, root):
    package = ort.ModelPackageContext("package")
    assert (package.get_schema_version(), package.get_component_count()) == (1, 2)
    assert package.get_component_names() == ["net", "é\t😀"]
    assert package.get_variant_names("net") == ["other", "npu", "cpu", "later"]
    assert package.get_variant_count("net") == 4
    assert [package.get_variant_ep_name(*each) for each in (("net", "cpu"), ("é\t😀", "any"))] == [CPU, None]
    assert package.resolve_string_ref(f"sha256:{DIGEST}/a") == f"{root}/shared_assets/sha256-{DIGEST}/a"
    assert package.resolve_string_ref("./ort.json", f"{root}/net/cpu", True) == f"{root}/net/cpu/ort.json"
    with ort.refuses("no variant 'absent', only other, npu"):
        package.get_variant_ep_name("net", "absent")
    with ort.refuses("does not exist", NO_SUCH_FILE):
        package.resolve_string_ref("absent", None, True)


@with_oracle
def test_the_first_variant_that_fits_is_loaded(ort, root):
    chosen = selected(ort, root)
    assert chosen.get_selected_variant_name() == "cpu"
    assert chosen.get_selected_variant_folder_path() == f"{root}/net/cpu"
    for options in None, ort.options():
        assert_same(answers(ort, chosen, options), [X * W])
    with ort.refuses("no variant of .* suits CPUExecutionProvider", FAIL):
        selected(ort, root, "é\t😀")


def test_the_packages_options_apply_unless_others_are_given(root):
    chosen = lissom.ModelPackageContext(root).select_component(
        "net", lissom.ModelPackageOptions(lissom.SessionOptions())
    )
    sessions = chosen.create_session(), chosen.create_session(lissom.SessionOptions())
    assert [session.get_session_options().intra_op_num_threads for session in sessions] == [1, 0]


@with_oracle
@pytest.mark.parametrize("path", ["../../../outside", "{absolute}", "link", f"sha256:{DIGEST}/../x"])
def test_a_portable_package_stays_in_its_folder(ort, path):
    write("outside", "")
    Path("package/net/cpu/link").symlink_to(Path("outside").resolve())
    describe(model_file=path.format(absolute=Path("outside").resolve()))
    with ort.refuses("leads out of"):
        ort.ModelPackageContext("package")


@with_oracle
def test_an_installed_package_may_refer_to_other_folders(ort, root):
    asset = shutil.move(f"package/shared_assets/sha256-{DIGEST}", "elsewhere")
    fields = {"layout": "installed", "shared_assets": {f"sha256:{DIGEST}": f"../{asset}"}, "newer": 1}
    write("package/manifest.json", {"schema_version": "1.7", "components": {"net": "net"}} | fields)
    assert_same(answers(ort, selected(ort, root)), [X * W])


@with_oracle
def test_a_package_may_not_have_files_written(ort):
    describe(session_options={"session.optimized_model_filepath": "saved.onnx"})
    with ort.refuses("may not set 'session.optimized_model_filepath'"):
        ort.ModelPackageContext("package")


@with_oracle
@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('{"schema_version": "2.0", "components": {}}', "Lissom reads 1.x"),
        ('{"schema_version": 1, "components": {}, "typo": 0}', "'typo' is unknown"),
        ('{"schema_version": 1, "components": []}', "'components' must be an object"),
        ('{"schema_version": 1, "components": {},}', "expected a key at byte 39"),
        ('{"schema_version": 1, "description": "\\ud800', "a surrogate pair"),
        ('{"schema_version": 01}', "a comma"),
        ('{"description": ' + "[" * 200, "less nesting"),
        ("", "expected a value at byte 0"),
    ],
    ids=range(8),
)
def test_a_bad_manifest_is_refused(ort, manifest, message):
    write("package/manifest.json", manifest)
    with ort.refuses(message):
        ort.ModelPackageContext("package")


@in_c_with_oracle
def test_experimental_functions_are_found_by_name(ort):
    found = ort.api.GetExperimentalFunction("OrtApi_ExperimentalApiTest_SinceV28")
    number = c.c_int64()
    assert not c.CFUNCTYPE(Handle, Handle)(found)(c.addressof(number)) and number.value == 12345
    assert not ort.api.GetExperimentalFunction("OrtApi_Absent_SinceV28")


def author(engine, folder):
    """What it tells at each step, and the files at the end, without the folder's name."""
    source = Path(f"package/shared_assets/sha256-{DIGEST}").resolve()
    with engine.ModelPackage() as package:
        package.set_metadata("name", "2", "text")
        package.set_metadata(description="")
        package.set_additional_metadata_json("manifest", json='{"a": [1, "é"]}')
        uri = package.add_shared_asset(str(source), engine.ModelPackage.compute_directory_hash(str(source)))
        package.commit(folder)
    shutil.copytree("package/net/cpu", f"{folder}/net/cpu")
    with engine.ModelPackage.open(folder) as package:
        package.set_component_external("net", "net/component.json")
        package.set_component_inline("spare", '{"variants": {"v": {}}}')
        package.set_variant("net", "cpu", json.dumps({"ep": CPU, "variant_directory": "cpu"}))
        info = {"model_file": "model.onnx", "session_options": {FOLDER_KEY: uri}}
        package.set_variant_executor_info_inline("net", "cpu", "ort", json.dumps(info))
        package.set_variant_executor_info_external("net", "cpu", "else", "ort.json")
        package.set_additional_metadata_json("variant", "net", "cpu", "7")
        told = [package.get_info(), package.resolve_string_ref(f"{uri}/w.data", must_exist=True)]
        package.remove_variant_executor_info("net", "cpu", "else")
        package.remove_component("spare")
        package.commit()
        told += package.get_component_json("net"), package.get_variant_json("net", "cpu")
    told.append(engine.ModelPackage.open(folder).get_info())
    told.append(sorted(map(str, Path(folder).rglob("*"))))
    return json.dumps(told).replace(folder, "")


def test_packages_are_made_as_onnx_runtime_makes_them(ort):
    assert author(lissom, "by-lissom") == author(onnxruntime, "by-oracle")
    assert_same(answers(ort, selected(ort, "by-oracle")), [X * W])


@with_oracle
@pytest.mark.parametrize("mode", list(lissom.ModelPackageWriteMode))
def test_a_package_is_saved_with_its_models(ort, mode):
    author(lissom, "first")
    lissom.ModelPackage.open("first").commit("second", mode)
    shutil.rmtree("first")
    assert Path("second/net/component.json").exists() == (mode == lissom.ModelPackageWriteMode.PRESERVE)
    assert_same(answers(ort, selected(ort, "second")), [X * W])


@in_python_with_oracle
def test_pruning_deletes_only_what_was_removed(ort):
    write("package/net/npu/model.onnx", "")
    package = ort.ModelPackage.open("package")
    package.remove_variant("net", "npu")
    package.commit()
    assert Path("package/net/npu").exists()
    package.prune()
    assert sorted(path.name for path in Path("package/net").iterdir()) == ["component.json", "cpu"]
    assert Path(f"package/shared_assets/sha256-{DIGEST}/w.data").exists()


@in_python_with_oracle
def test_what_authoring_refuses(ort):
    package = ort.ModelPackage.open("package")
    for error, call in (
        (ValueError, lambda: package.set_component_inline("a", "{}")),
        (ValueError, lambda: package.set_variant("net", "a", '{"typo": 1}')),
        (ValueError, lambda: package.set_variant("net", "a", '{"variant_directory": "../.."}')),
        (ValueError, lambda: package.set_layout("loose")),
        (FileNotFoundError, lambda: package.set_variant("net", "a", '{"variant_directory": "absent"}')),
        (FileNotFoundError, lambda: package.get_variant_json("net", "absent")),
        (RuntimeError, lambda: package.add_shared_asset("package/net", f"sha256:{DIGEST}")),
        (RuntimeError, lambda: package.add_shared_asset("package/net", copy_in=False)),
        (RuntimeError, lambda: package.commit("package/net")),
        (RuntimeError, lambda: package.commit(mode=ort.ModelPackageWriteMode.DENSE)),
        (ValueError, lambda: (package.close(), package.get_info())),
    ):
        with pytest.raises(error):
            call()
