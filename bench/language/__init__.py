"""Language models through onnxruntime-genai, beside llama.cpp. docs/performance.md has the method."""
