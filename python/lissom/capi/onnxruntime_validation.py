"""What ONNX Runtime tells of its own package."""

from lissom.environment import get_version_string


def get_package_name_and_version_info() -> tuple[str, str, str]:
    """The name and release of the package whose API Lissom offers, and its CUDA's, which is none."""
    return "onnxruntime", get_version_string(), ""


def check_distro_info() -> None:
    """Has nothing to warn of: Lissom supports each system on which it can be imported."""
