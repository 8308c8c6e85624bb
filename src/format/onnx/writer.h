// Models to ONNX files. Like the reader, the writer knows the format, but no operator.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "graph/model.h"

namespace lissom {

/// Where a model and its initializers go. Files are written atomically.
struct OnnxOutput {
  /// The model's file. With `sink` it is not written, and only gives the folder of `data_file`.
  std::string path;
  /// Receives the model's bytes in order, and with each piece the size of the whole.
  std::function<void(std::string_view piece, uint64_t total_size)> sink;

  /// The file, relative to the model's folder, for the initializers of at least `min_data_bytes`. It is
  /// written only if there are any. Without a name they stay in the model, but if a model's file would then
  /// be too large for one message, they go to `path` + ".data".
  std::string data_file;
  uint64_t min_data_bytes = 1024;
  /// Receives that file's contents, as `sink` does the model's. The file is then not written.
  std::function<void(std::string_view piece, uint64_t total_size)> data_sink;
  /// Initializers of at least `min_aligned_bytes` start at a multiple of this power of two in that file.
  uint64_t data_alignment = 0;
  uint64_t min_aligned_bytes = 0;
  /// Decides in place of `data_file`, once for each initializer that is not of strings. It returns where it
  /// has stored the elements itself, or nothing to leave them in the model.
  std::function<std::optional<ExternalRange>(std::string_view name, const Constant& initializer)> place;

  /// Whether to add the type and shape of each intermediate tensor, as far as they are proven.
  bool annotates = false;
};

void write_onnx(const Model& model, const OnnxOutput& output);

/// The model with all its initializers inside.
std::string write_onnx_bytes(const Model& model);

}  // namespace lissom
