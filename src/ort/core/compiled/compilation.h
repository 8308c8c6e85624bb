// Compiling a model ahead of time, and saving it: ONNX Runtime's compile API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "format/onnx/writer.h"
#include "ort/core/session_options.h"

namespace lissom::ort {

/// What to compile, for which providers, and where the result goes. A later choice of the input, the output
/// or the initializers' place replaces an earlier one.
class Compilation {
 public:
  /// Unlike a session, it starts without graph optimisations.
  explicit Compilation(const OrtSessionOptions& options);

  void read_file(std::string path);
  /// The bytes must last until compile() returns.
  void read_bytes(std::span<const std::byte> bytes);
  void read_with(std::function<Model(const Options&)> read);

  /// Without an output, that of "model.onnx" is "model_ctx.onnx".
  void write_file(const std::string& path);
  void write_to(decltype(OnnxOutput::sink) sink);

  /// Puts the initializers of at least `min_bytes` in a file beside the output. With a sink, the model names
  /// that file, but the sink gets its contents.
  void store_initializers(std::string location, uint64_t min_bytes,
                          decltype(OnnxOutput::data_sink) sink = {});
  void place_initializers(decltype(OnnxOutput::place) place);
  /// An alignment is a power of two, or 0 for none beyond the usual.
  void align_initializers(uint64_t alignment, uint64_t min_bytes);

  void embed_contexts(bool embeds);
  /// Providers name their context files after this model, which need not be written there.
  void name_context_files(const std::string& folder, const std::string& model_name);
  void set_weightless(bool is_weightless);
  void set_weightless_mode(int mode);

  /// Saves the model even if no provider compiles any of it, unless the flags forbid that.
  void compile() const;

  OrtSessionOptions session;
  uint32_t flags = OrtCompileApiFlags_NONE;

 private:
  std::string input_path_;
  std::function<Model(const Options&)> read_;
  OnnxOutput output_;
};

/// Where the entries of a session with "ep.context_enable" have its compiled model written. Throws if there
/// is no such path, or a file has it.
OnnxOutput context_output(const ContextOptions& options, const std::string& model_path);

/// The model's EPContext nodes, in its subgraphs too.
std::vector<const Node*> context_nodes(const Graph& graph);

}  // namespace lissom::ort
