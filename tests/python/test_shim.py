"""`lissom shim`: the names and versions that it takes, ONNX Runtime's tools, and what pip makes of it."""

import importlib.metadata
import os
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

import lissom.cli
from bench.environments import empty_environment, site_packages
from support.commands import PACKAGES

OWN = lissom.get_version_string()
LABEL = f"+lissom.{lissom.__version__}"

# A likeness of ONNX Runtime's package.
FILES = {
    "onnxruntime/__init__.py": "raise SystemExit('the real one')",
    "onnxruntime/capi/native.so": "",
    "onnxruntime/LICENSE": "the licence",
    "onnxruntime/ThirdPartyNotices.txt": "the notices",
    "onnxruntime/quantization/__init__.py": "RELEASE = '{version}'",
    "onnxruntime/tools/__init__.py": "",
    "onnxruntime/tools/deep/table.md": "",
    "onnxruntime/transformers/__init__.py": "",
}


def wheel_of(name, version, *requirements, files=FILES, folder="made"):
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: symbolic"]
    contents = {path: text.format(version=version) for path, text in files.items()} | {
        f"{stem}.dist-info/METADATA": "\n".join(fields + [f"Requires-Dist: {text}" for text in requirements]),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    contents[record] = "".join(f"{path},,\n" for path in (*contents, record))
    Path(folder).mkdir(exist_ok=True)
    with zipfile.ZipFile(wheel := Path(folder, f"{stem}-py3-none-any.whl"), "w") as archive:
        for path, text in contents.items():
            archive.writestr(path, text)
    return wheel


class Environment:
    """A user's, with Lissom and a package index of its own. `lissom shim` sees only its distributions."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys, self.site = monkeypatch, capsys, Path("site").absolute()
        self.add("lissom", lissom.__version__, files={})
        found = importlib.metadata.distributions
        monkeypatch.setattr(
            importlib.metadata, "distributions", lambda path=(): found(path=path or [self.site])
        )
        for name, value in {"NO_INDEX": "1", "FIND_LINKS": "index", "CONFIG_FILE": os.devnull}.items():
            monkeypatch.setenv(f"PIP_{name}", value)

    def add(self, *arguments, **options):
        self.unpack(wheel_of(*arguments, **options))

    def unpack(self, wheel):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)

    def shim(self, *arguments, status=0):
        """Returns the wheel. What the command said is kept in `said`."""
        self.monkeypatch.setattr(sys, "argv", ["lissom", "shim", "wheels", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            lissom.cli.main()
        output, self.said = self.capsys.readouterr()
        assert ended.value.code == status, self.said
        return Path(output.removesuffix("\n"))

    def evaluate(self, code):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(self.site), str(PACKAGES)])}
        done = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@pytest.fixture
def user(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Environment(monkeypatch, capsys)


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def metadata(wheel):
    return message_from_bytes(
        next(data for name, data in contents(wheel).items() if name.endswith("METADATA"))
    )


def version(wheel):
    return metadata(wheel)["Version"].partition("+")[0]


@pytest.mark.parametrize(
    ("pin", "expected"),
    [
        ("onnxruntime", OWN),
        ("onnxruntime>=1.20,<2", OWN),
        ("onnxruntime<1.32", "1.31.0"),
        ("<1.32,!=1.31.*", "1.30.0"),
        ("1.20.1", "1.20.1"),
        ("ONNXRuntime==1.20.*", "1.20.0"),
        ("~=1.19.2", "1.19.2"),
        (">1.23.1,<1.24", "1.23.2"),
        ("==1.21.0.dev20250101", "1.21.0.dev20250101"),
    ],
)
def test_a_pin_chooses_the_version(user, pin, expected):
    assert version(user.shim("--no-tools", "--pin", pin)) == expected
    assert "warning" not in user.said


def test_a_later_release_is_claimed_with_a_warning(user):
    assert version(user.shim("--no-tools", "--pin", ">=1.99")) == "1.99.0"
    assert "lacks later additions" in user.said


def test_installed_packages_choose_the_version(user):
    others = "onnxruntime<1.5; python_version < '3'", "onnxruntime-gpu; extra == 'gpu'", "onnxruntime-genai<1"
    user.add("client", "1", "onnxruntime>=1.18,<1.25", *others, files={})
    wheel = user.shim("--no-tools")
    assert version(wheel) == "1.24.0" and list(wheel.parent.iterdir()) == [wheel]
    user.add("onnxruntime", "1.20.1")
    assert version(user.shim("--no-tools")) == "1.20.1"
    assert version(user.shim("--no-tools", "--pin", ">=1.21")) == "1.24.0"
    assert version(user.shim("--no-tools", "--pin", "1.30.0")) == "1.30.0"
    assert "1.30.0 does not meet onnxruntime<1.25,>=1.18 (from client)" in user.said


def test_a_projects_files_choose_the_version(user):
    Path("project").mkdir()
    Path("project/all.txt").write_text("# onnxruntime<1\n-e .\n-r base.txt  # more\nnumpy\n")
    base = "-c all.txt\nonnxruntime==1.19.2 \\\n  --hash=sha256:00\n"
    Path("project/base.txt").write_text(base, "utf-16")
    assert version(user.shim("--no-tools", "-r", "project/all.txt")) == "1.19.2"
    Path("pyproject.toml").write_text("[project]\ndependencies = ['onnxruntime <1.23']")
    assert version(user.shim("--no-tools", "-r", "pyproject.toml")) == "1.22.0"
    for other in (
        "[dependency-groups]\ndev = ['onnxruntime-gpu']",
        "[tool.poetry.dependencies]\nonnxruntime = '^1.20'",
    ):
        Path("pyproject.toml").write_text(other)
        user.shim("--no-tools", "-r", "pyproject.toml")
        assert "also requires onnxruntime" in user.said


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--pin", "<1.20", "--pin", ">1.21"], "no version meets onnxruntime<1.20 (from --pin) and"),
        (["--pin", "=1.20"], "is not a requirement"),
        (["--pin", "onnxruntime-genai"], "is not a distribution of ONNX Runtime"),
        (["-r", "bad.toml"], "cannot read bad.toml"),
        (["--tools", "bad.toml"], "is not a wheel of ONNX Runtime"),
        (["--tools", "made/lissom-*.whl"], "is not a wheel of ONNX Runtime"),
    ],
)
def test_bad_arguments_write_nothing(user, arguments, complaint):
    Path("bad.toml").write_text("[")
    user.shim(*(next(Path().glob(word), word) for word in arguments), status=1)
    assert complaint in user.said and not Path("wheels").exists()


def test_the_tools_come_with_their_licence_and_requirements(user):
    needs = "flatbuffers", "numpy<2", "sympy; extra == 'symbolic'", "nvidia-cudnn-cu12; extra == 'cudnn'"
    wheel = user.shim("--tools", wheel_of("onnxruntime", "1.30.1", *needs))
    found = contents(wheel)
    taken = {
        path for path, text in FILES.items() if found.get(path) == text.format(version="1.30.1").encode()
    }
    assert FILES.keys() - taken == {"onnxruntime/__init__.py", "onnxruntime/capi/native.so"}
    assert metadata(wheel)["Version"] == f"{OWN}{LABEL}.tools.1.30.1"
    assert metadata(wheel).get_all("Requires-Dist") == [f"lissom=={lissom.__version__}", needs[0], needs[2]]
    assert metadata(wheel).get_all("Provides-Extra") == ["symbolic"]


def test_the_index_gives_the_tools_of_the_pinned_release(user):
    user.add("onnxruntime", "1.31.0")
    for release in ("1.20.1", "1.21.0"):
        wheel_of("onnxruntime", release, folder="index")
    wheel = user.shim("--pin", "<1.21")
    assert contents(wheel)["onnxruntime/quantization/__init__.py"] == b"RELEASE = '1.20.1'"
    assert "onnxruntime 1.20.0, with the tools of 1.20.1 from the package index" in user.said


def test_without_a_wheel_models_run_and_tools_say_what_to_do(user):
    wheel = user.shim("--pin", "1.20.1")
    assert "cannot download onnxruntime==1.20.*: No matching" in user.said and "--tools WHEEL" in user.said
    assert metadata(wheel).get_all("Requires-Dist") == [f"lissom=={lissom.__version__}"]
    user.unpack(wheel)
    code = """if True:
        import sys, pytest, lissom
        sys.path = [folder for folder in sys.path if "site-packages" not in folder]
        import onnxruntime
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        for names in ("onnxruntime import quantization", "onnxruntime.transformers.optimizer import x"):
            with pytest.raises(ImportError, match="lissom shim"):
                exec(f"from {names}")
        session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("mul_1.onnx"))
        print(onnxruntime.__version__, TypeHelper.get_io_onnx_type_map(session))"""
    assert user.evaluate(code) == "1.20.1 {'X': 1, 'Y': 1}"


def test_pip_replaces_all_builds_and_keeps_the_shim(user):
    python = empty_environment(Path("environment").absolute())
    user.site = site_packages(python)
    user.add("lissom", lissom.__version__, files={})
    user.add("onnxruntime", "1.20.1")
    user.add("onnxruntime-gpu", "1.20.2")
    client = wheel_of("client", "1", "onnxruntime[symbolic]==1.20.1", "onnxruntime-gpu<1.21", files={})
    wheel = user.shim()
    assert "from the installed onnxruntime" in user.said and "plug-in" in user.said
    pip = sys.executable, "-m", "pip", "--python", python, "install", "--quiet"
    subprocess.run([*pip, wheel, client], check=True)

    installed = {found.name: found.version for found in importlib.metadata.distributions()}
    assert installed["onnxruntime"].startswith(f"1.20.1{LABEL}.tools.1.20.")
    assert installed["onnxruntime-gpu"] == f"1.20.2{LABEL}"
    assert not (user.site / "onnxruntime/capi/native.so").exists()
    assert list(user.site.glob("onnxruntime/capi/*onnxruntime.[sd1]*"))
    code = "import onnxruntime.quantization; print(onnxruntime.InferenceSession.__module__)"
    assert user.evaluate(code) == "lissom.session"

    first = contents(wheel)
    assert contents(user.shim()) == first, "a second shim keeps the names, the versions and the tools"


def test_a_build_that_has_overwritten_the_shim_is_reported(user):
    user.unpack(user.shim("--no-tools"))
    user.add("onnxruntime-gpu", OWN)
    user.shim(status=1)
    assert "First run: pip uninstall onnxruntime" in user.said
