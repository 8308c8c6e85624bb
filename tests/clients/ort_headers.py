"""Where ONNX Runtime's newest published C header is: in the Go binding's module."""

import json
from pathlib import Path

from clients.harness import call, tool


def go_module():
    listing, _ = call(tool("go"), "mod", "download", "-json", "github.com/yalue/onnxruntime_go@v1.38.0")
    return Path(json.loads(listing)["Dir"])
