#include "format/foreign_file.h"

#include <string_view>

namespace lissom {

const char* describe_foreign_file(std::span<const std::byte> bytes) {
  const std::string_view head =
      std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()).substr(0, 1024);
  const auto has_at = [&](size_t offset, std::string_view magic) {
    return head.size() >= offset && head.substr(offset).starts_with(magic);
  };
  const size_t first_word = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");  // after any byte order mark
  const bool zip = has_at(0, "PK\3\4");
  const bool pickle = head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;

  if (head.empty()) return "empty";
  if (has_at(0, "version https://git-lfs")) return "a Git LFS pointer: fetch the file with 'git lfs pull'";
  if (pickle || (zip && head.find("data.pkl") != head.npos)) {
    return "a PyTorch checkpoint or another pickle: export the model with torch.onnx.export";
  }
  if (zip) return "a zip archive: unpack it first";
  if (has_at(0, "\x1f\x8b") || has_at(0, "BZh")) return "a compressed archive: unpack it first";
  if (has_at(4, "TFL3")) return "a TensorFlow Lite model: convert it to ONNX";
  if (has_at(0, "GGUF")) return "a GGUF file: use the model's ONNX export";
  if (has_at(0, "\x89HDF")) return "an HDF5 or Keras file: convert it to ONNX";
  if (has_at(8, "{\"")) return "a safetensors file, which has weights but no graph";
  if (has_at(first_word, "<")) return "an HTML page or other markup: download the raw file";
  if (has_at(first_word, "{")) return "JSON text";
  return nullptr;
}

}  // namespace lissom
