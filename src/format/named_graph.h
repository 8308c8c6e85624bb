// A model as its file spells it: values go by name, nodes come in any order, and functions are called.
// Each format decodes to this, the model editor adds to it, and graph_builder.h does the rest.
#pragma once

#include <cstdint>
#include <deque>
#include <forward_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/model.h"

namespace lissom {

/// How deeply graphs, function calls and types may nest, so that no recursion exhausts the stack.
inline constexpr int max_nesting = 64;
/// The most attributes of a node or function, and the most opset imports: both are searched linearly.
inline constexpr size_t max_list_length = 256;

struct NamedGraph;

/// Stands for an attribute of the enclosing function's call.
struct AttributeReference {
  std::string_view name;
};

struct NamedAttribute {
  std::string_view name;
  std::variant<AttributeReference, std::unique_ptr<Attribute::Content>, std::shared_ptr<Constant>,
               std::shared_ptr<NamedGraph>>
      value;
};

struct NamedNode {
  std::span<const std::string_view> inputs() const { return {names.data(), input_count}; }
  std::span<const std::string_view> outputs() const { return std::span(names).subspan(input_count); }

  std::string_view type;
  std::string_view domain;  // empty for ONNX's default domain
  std::string_view overload;
  std::string_view name;
  std::vector<std::string_view> names;  // of the inputs, then of the outputs; empty where one is omitted
  uint32_t input_count = 0;
  int opset = 0;  // 0 if the imports decide
  std::vector<NamedAttribute> attributes;
};

struct NamedConstant {
  std::string_view name;
  std::shared_ptr<Constant> constant;
};

struct NamedGraph {
  std::string_view name;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> values;  // any of its values, for Graph::declared_types
  std::vector<NamedConstant> initializers;
  std::deque<NamedNode> nodes;
};

struct NamedFunction {
  std::string_view domain;
  std::string_view overload;
  NamedGraph body;  // has the function's name, and untyped inputs and outputs
  std::vector<NamedAttribute> defaults;
  std::vector<OpsetImport> opsets;
};

/// The fields before `graph` are those of Model.
struct NamedModel {
  /// A copy of the text that lasts as long as this model, for names to point into.
  std::string_view keep(std::string_view text) { return kept.emplace_front(text); }

  int64_t ir_version = 0;
  std::vector<OpsetImport> opsets;
  Metadata metadata;
  std::string path;
  NamedGraph graph;
  std::vector<NamedFunction> functions;
  std::shared_ptr<const MappedFile> file;  // that its names point into, if any
  std::forward_list<std::string> kept;
};

}  // namespace lissom
