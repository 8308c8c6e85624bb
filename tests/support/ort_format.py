"""`.ort` files, made by ONNX Runtime's own converter."""

import contextlib
import io


def convert(source, folder, **settings):
    """Returns the converter's two files: the optimised one, and the one whose rewrites are deferred."""
    from onnxruntime.tools.convert_onnx_models_to_ort import OptimizationStyle, convert_onnx_models_to_ort

    with contextlib.redirect_stdout(io.StringIO()):
        convert_onnx_models_to_ort(source, folder, list(OptimizationStyle), **settings)
    return [folder / f"{source.resolve().stem}{suffix}" for suffix in (".ort", ".with_runtime_opt.ort")]
