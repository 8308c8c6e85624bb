#include "ort/core/compiled/compilation.h"

#include <bit>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/os/os.h"
#include "format/external_data.h"
#include "format/onnx/reader.h"
#include "ort/core/session.h"
#include "passes/pipeline.h"
#include "passes/resolve.h"
#include "passes/rewriting/fallback.h"
#include "passes/save.h"

namespace lissom::ort {
namespace {

std::string default_output_path(const std::string& model_path) {
  check(!model_path.empty(), "a model that comes from no file needs a path for its compiled form");
  const std::string name = file_name_of(model_path);
  const size_t dot = name.rfind('.');
  return model_path.substr(0, model_path.size() - (dot == name.npos ? 0 : name.size() - dot)) + "_ctx.onnx";
}

void refuse_existing(const std::string& path) {
  if (os::exists(path))
    fail(ErrorCode::fail, "the compiled model '{}' exists already: remove it, or load it", path);
}

}  // namespace

Compilation::Compilation(const OrtSessionOptions& options) : session(options) {
  session.set_optimization_level(ORT_DISABLE_ALL);
  session.config.set("ep.context_enable", "1");
  session.config.set("session.disable_model_compile", "0");
  session.config.set("session.compile_only", "1");
  if (const char* path = options.config.find("ep.context_file_path")) output_.path = path;
  if (const char* location = options.config.find("ep.context_model_external_initializers_file_name"))
    store_initializers(location, 0);
  align_initializers(4096, 1 << 20);
}

void Compilation::read_file(std::string path) {
  check(!path.empty(), "the input model's path is empty");
  read_with([path](const Options& options) {
    check(os::exists(path), "the input model '{}' does not exist", path);
    return read_onnx_file(path, options);
  });
  input_path_ = std::move(path);
}

void Compilation::read_bytes(std::span<const std::byte> bytes) {
  check(!bytes.empty(), "the input model has no bytes");
  read_with([bytes](const Options& options) { return read_onnx_bytes(bytes, options); });
}

void Compilation::read_with(std::function<Model(const Options&)> read) {
  input_path_.clear();
  read_ = std::move(read);
}

void Compilation::write_file(const std::string& path) {
  check(!path.empty(), "the output model's path is empty");
  output_.path = path;
  output_.sink = nullptr;
  session.config.set("ep.context_file_path", path.c_str());
}

void Compilation::write_to(decltype(OnnxOutput::sink) sink) { output_.sink = std::move(sink); }

void Compilation::store_initializers(std::string location, uint64_t min_bytes,
                                     decltype(OnnxOutput::data_sink) sink) {
  if (!location.empty()) data_path("", location);
  output_.data_file = std::move(location);
  output_.min_data_bytes = min_bytes;
  output_.data_sink = std::move(sink);
  output_.place = nullptr;
}

void Compilation::place_initializers(decltype(OnnxOutput::place) place) {
  store_initializers("", 0);
  output_.place = std::move(place);
}

void Compilation::align_initializers(uint64_t alignment, uint64_t min_bytes) {
  check(alignment == 0 || std::has_single_bit(alignment), "an alignment is a power of two, not {}",
        alignment);
  output_.data_alignment = alignment;
  output_.min_aligned_bytes = min_bytes;
}

void Compilation::embed_contexts(bool embeds) {
  session.config.set("ep.context_embed_mode", embeds ? "1" : "0");
}

void Compilation::name_context_files(const std::string& folder, const std::string& model_name) {
  check(!folder.empty() && !model_name.empty(), "context files need a folder and a model's name");
  const std::string prefix = file_name_of(folder).empty() ? folder : folder + os::path_separators.back();
  session.config.set("ep.context_file_path", (prefix + model_name).c_str());
}

void Compilation::set_weightless(bool is_weightless) {
  session.config.set("ep.enable_weightless", is_weightless ? "1" : "0");
}

void Compilation::set_weightless_mode(int mode) {
  check(mode >= OrtWeightlessSupport_NONE && mode <= OrtWeightlessSupport_ALL,
        "a weightless mode is 0, 1 or 2, not {}", mode);
  session.config.set("ep.enable_weightless_mode", format_text("{}", mode).c_str());
  set_weightless(mode != OrtWeightlessSupport_NONE);  // for plug-ins that know no modes
}

void Compilation::compile() const {
  check(read_ != nullptr, "there is no input model");
  OnnxOutput output = output_;
  output.annotates = true;
  if (output.sink) output.path = input_path_;
  if (!output.sink && output.path.empty()) output.path = default_output_path(input_path_);
  if (!output.sink && (flags & OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS)) refuse_existing(output.path);

  const auto save = [&](const Model& model, bool has_contexts) {
    if (!has_contexts && (flags & OrtCompileApiFlags_ERROR_IF_NO_NODES_COMPILED))
      fail(ErrorCode::fail, "no provider has compiled any node of the model");
    save_model(model, output);
  };
  OrtSessionOptions options = session;
  options.context.receive = save;
  const Options engine = completed(options).engine;
  Model model = read_(engine);
  if (!context_nodes(model.graph).empty()) fail(ErrorCode::invalid_graph, "the model is compiled already");
  check_not_cancelled(session);
  model = canonicalize(std::move(model), engine);
  if (engine.providers) {
    partition(std::move(model), engine);
  } else {
    inline_fallbacks(model.graph);
    save(model, false);
  }
}

OnnxOutput context_output(const ContextOptions& options, const std::string& model_path) {
  OnnxOutput output = {.path = options.path.empty() ? default_output_path(model_path) : options.path,
                       .data_file = options.data_file,
                       .min_data_bytes = 0,
                       .annotates = true};
  refuse_existing(output.path);
  return output;
}

std::vector<const Node*> context_nodes(const Graph& graph) {
  std::vector<const Node*> found;
  for (const auto& node : graph.nodes) {
    if (is_context(*node)) found.push_back(node.get());
    for_each_subgraph(*node, [&](const Graph& body) {
      const std::vector<const Node*> inner = context_nodes(body);
      found.insert(found.end(), inner.begin(), inner.end());
    });
  }
  return found;
}

}  // namespace lissom::ort
