// Saving a compiled program in an EPContext node, so that a later session need not compile it.
#pragma once

#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iterator>
#include <sstream>
#include <utility>

#include "programs.h"

namespace example {

/// The oldest API in which the caller's functions can stand in for context files.
inline constexpr uint32_t context_api_version = 31;
inline constexpr const char* context_source = "example";
/// The compatibility text. A real one would name the hardware and the compiler's version.
inline constexpr const char* context_format = "example format 2";

inline OrtCompiledModelCompatibility compatibility_of(const std::string& info) {
  if (info == context_format) return OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL;
  return info == "example format 1" ? OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION
                                    : OrtCompiledModelCompatibility_EP_UNSUPPORTED;
}

/// Empty if the node lacks it.
inline std::string text_attribute(const OrtNode* node, const std::string& name) {
  for (const OrtOpAttr* found : list(node, ort->Node_GetNumAttributes, ort->Node_GetAttributes)) {
    if (get<const char*>(ort->OpAttr_GetName, found) != name) continue;
    size_t size = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(found, ORT_OP_ATTR_STRING, nullptr, 0, &size));
    std::string text(size, '\0');
    ok(ort->ReadOpAttr(found, ORT_OP_ATTR_STRING, text.data(), size, &size));
    return text;
  }
  return {};
}

inline bool is_own_context(const OrtNode* node) {
  return type_of(node) == "EPContext" && text_attribute(node, "source") == context_source;
}

template <class Item>
std::ostream& operator<<(std::ostream& out, const std::vector<Item>& items) {
  out << items.size() << '\n';
  for (const Item& item : items) out << item << '\n';
  return out;
}

template <class Item>
std::istream& operator>>(std::istream& in, std::vector<Item>& items) {
  size_t count = 0;
  in >> count;
  for (Item item{}; count > 0 && in >> item; --count) items.push_back(item);
  return in;
}

/// How one session reads and writes contexts.
class Contexts {
 public:
  explicit Contexts(const OrtSessionOptions* options) {
    auto* entries = get<OrtKeyValuePairs*>(ort->GetSessionOptionsConfigEntries, options);
    const auto entry = [&](const char* key) -> std::string {
      const char* value = ort->GetKeyValue(entries, key);
      return value ? value : "";
    };
    are_written = entry("ep.context_enable") == "1";
    is_weightless = entry("ep.enable_weightless") == "1";
    embeds_ = entry("ep.context_embed_mode") == "1";
    path_ = entry("ep.context_file_path");
    ort->ReleaseKeyValuePairs(entries);
    auto* functions = get<OrtEpContextConfig*>(ep_api->SessionOptionsGetEpContextConfig, options);
    ok(ep_api->EpContextConfigGetEpContextDataReadFunc(functions, &read_, &read_state_));
    ok(ep_api->EpContextConfigGetEpContextDataWriteFunc(functions, &write_, &write_state_));
    ep_api->ReleaseEpContextConfig(functions);
  }

  /// The node that stands for the program in the compiled model. The host takes it over.
  OrtNode* save(const Program& program, const OrtGraph* graph, const OrtNode* fused) const {
    const std::string name = get<const char*>(ort->Node_GetName, fused);
    std::string cache = serialized(program);
    if (!embeds_) {
      const std::filesystem::path model = path_.empty() ? model_path(graph) : path_;
      const std::string content = std::exchange(cache, model.stem().string() + "_" + name + ".bin");
      if (write_) {
        ok(write_(write_state_, cache.c_str(), content.data(), content.size()));
      } else if (!(std::ofstream(model.parent_path() / cache) << content)) {
        throw std::runtime_error("cannot write " + cache);
      }
    }
    const auto text = [](const char* key, const std::string& value) {
      return get<OrtOpAttr*>(ort->CreateOpAttr, key, value.data(), static_cast<int>(value.size()),
                             ORT_OP_ATTR_STRING);
    };
    const int64_t embed_mode = embeds_;
    OrtOpAttr* attributes[] = {
        text("ep_cache_context", cache), text("source", context_source),
        get<OrtOpAttr*>(ort->CreateOpAttr, "embed_mode", &embed_mode, 1, ORT_OP_ATTR_INT)};
    std::vector<const char*> inputs, outputs;
    for (const std::string& input : program.inputs) inputs.push_back(input.c_str());
    for (const std::string& output : program.outputs) outputs.push_back(output.c_str());
    return get<OrtNode*>(ort->GetModelEditorApi()->CreateNode, "EPContext", "com.microsoft", name.c_str(),
                         inputs.data(), inputs.size(), outputs.data(), outputs.size(), attributes,
                         std::size(attributes));
  }

  /// Gives the program of an EPContext node the instructions and weights that were saved.
  void load(Program& program, const OrtGraph* graph, const OrtNode* node) const {
    std::istringstream in(content_of(graph, node));
    program.instructions.clear();
    for (std::string word; in >> word && word != "end";) {
      if (word == "weight") {
        std::string name;
        Tensor weight = {{}, std::make_shared<std::vector<float>>()};
        in >> name >> weight.shape >> *weight.elements;
        program.weights[name] = weight;
      } else {
        Program::Instruction& instruction = program.instructions.emplace_back();
        instruction.operation.type = word;
        in >> instruction.operation.order >> instruction.operation.epsilon >> instruction.inputs >>
            instruction.output;
      }
    }
    if (!in) throw std::runtime_error("the context is missing or damaged");
  }

  bool are_written = false;
  /// Then the weights are inputs of each run, and stay in the model.
  bool is_weightless = false;

 private:
  static std::filesystem::path model_path(const OrtGraph* graph) {
    return get<const ORTCHAR_T*>(ort->Graph_GetModelPath, graph);
  }

  /// As words, so names must have no spaces.
  std::string serialized(const Program& program) const {
    std::ostringstream out;
    out << std::setprecision(9);
    for (const auto& [name, weight] : program.weights) {
      if (!is_weightless) out << "weight " << name << '\n' << weight.shape << *weight.elements;
    }
    for (const auto& [operation, inputs, output] : program.instructions)
      out << operation.type << '\n'
          << operation.order << operation.epsilon << '\n'
          << inputs << output << '\n';
    return out.str() + "end\n";
  }

  std::string content_of(const OrtGraph* graph, const OrtNode* node) const {
    std::string cache = text_attribute(node, "ep_cache_context");
    if (attribute<int64_t>(node, "embed_mode", ORT_OP_ATTR_INT) != std::vector<int64_t>{0}) return cache;
    if (!read_) {
      const std::filesystem::path model = model_path(graph).empty() ? path_ : model_path(graph);
      std::ifstream file(model.parent_path() / cache);
      return {std::istreambuf_iterator<char>(file), {}};
    }
    auto* allocator = get<OrtAllocator*>(ort->GetAllocatorWithDefaultOptions);
    void* buffer = nullptr;
    const auto size = get<size_t>(read_, read_state_, cache.c_str(), allocator, &buffer);
    if (!buffer) return {};
    std::string content(static_cast<const char*>(buffer), size);
    allocator->Free(allocator, buffer);
    return content;
  }

  bool embeds_ = false;
  std::filesystem::path path_;  // of the compiled model
  OrtReadNamedBufferFunc read_ = nullptr;
  void* read_state_ = nullptr;
  OrtWriteNamedBufferFunc write_ = nullptr;
  void* write_state_ = nullptr;
};

}  // namespace example
