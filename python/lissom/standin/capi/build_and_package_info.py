"""What the package claims to be. `lissom shim` writes this file anew, with the version that it takes."""

from lissom import get_version_string

package_name = "onnxruntime"
__version__ = get_version_string()
