// Attributes as objects, and the engine's own operators for a custom kernel to call.
#include "format/known_opsets.h"
#include "ort/c_api/session.h"
#include "ort/custom_ops/custom_operators.h"

/// A model of one node, whose values are named by their positions.
struct OrtOp {
  lissom::Session session;
};

namespace lissom::ort {
namespace {

template <class T>
std::span<const T> items(const void* data, int count) {
  check(count >= 0, "an attribute's length cannot be {}", count);
  return array(static_cast<const T*>(data), static_cast<size_t>(count), "data");
}

template <class Item, class Range>
std::vector<Item> vector_of(const Range& range) {
  return {range.begin(), range.end()};
}

Attribute::Content content_of(const void* data, int count, OrtOpAttrType type) {
  switch (type) {
    case ORT_OP_ATTR_INT: return items<int64_t>(data, 1)[0];
    case ORT_OP_ATTR_FLOAT: return items<float>(data, 1)[0];
    case ORT_OP_ATTR_INTS: return vector_of<int64_t>(items<int64_t>(data, count));
    case ORT_OP_ATTR_FLOATS: return vector_of<float>(items<float>(data, count));
    case ORT_OP_ATTR_STRING: {
      const std::span<const char> text = items<char>(data, count);
      return std::string(text.begin(), text.end());
    }
    case ORT_OP_ATTR_STRINGS: {
      const std::span<const char* const> texts = items<const char*>(data, count);
      return vector_of<std::string>(pointers(texts.data(), texts.size(), "data"));
    }
    default: fail(ErrorCode::invalid_argument, "an attribute of type {} cannot be created", +type);
  }
}

template <class T>
std::string bytes_of(const T* values, size_t count) {
  return count ? std::string(reinterpret_cast<const char*>(values), count * sizeof(T)) : "";
}

/// Each string of a list is terminated, but a lone one is not.
std::string bytes_of(const Attribute::Content& content) {
  if (const auto* value = std::get_if<int64_t>(&content)) return bytes_of(value, 1);
  if (const auto* value = std::get_if<float>(&content)) return bytes_of(value, 1);
  if (const auto* text = std::get_if<std::string>(&content)) return *text;
  if (const auto* list = std::get_if<std::vector<int64_t>>(&content))
    return bytes_of(list->data(), list->size());
  if (const auto* list = std::get_if<std::vector<float>>(&content))
    return bytes_of(list->data(), list->size());
  std::string joined;
  for (const std::string& text : std::get<std::vector<std::string>>(content)) (joined += text) += '\0';
  return joined;
}

SmallVector<const char*, 16> names_of(std::span<const ValueInfo> declared, int count) {
  check(count >= 0 && static_cast<size_t>(count) == declared.size(),
        "the operator was created for {} values, but {} are given", declared.size(), count);
  SmallVector<const char*, 16> names;
  for (const ValueInfo& info : declared) names.push_back(info.name.c_str());
  return names;
}

}  // namespace

void set_attributes(Node& node, std::span<const OrtOpAttr* const> attributes) {
  for (const OrtOpAttr* given : attributes) {
    check(given->attribute.kind() != AttributeKind::graph, "the subgraph '{}' cannot be given to a new node",
          given->attribute.name);
    node.set(given->attribute);
  }
}

void CreateOpAttr(const char* name, const void* data, int count, OrtOpAttrType type, OrtOpAttr** out) {
  *out = new OrtOpAttr{{name, content_of(data, count, type)}};
}

void ReleaseOpAttr(OrtOpAttr* attribute) { delete attribute; }
void OpAttr_GetName(const OrtOpAttr* attribute, const char** out) {
  *out = attribute->attribute.name.c_str();
}

void OpAttr_GetType(const OrtOpAttr* attribute, OrtOpAttrType* out) {
  static constexpr OrtOpAttrType type_of_kind[] = {
      ORT_OP_ATTR_INT,     ORT_OP_ATTR_FLOAT,  ORT_OP_ATTR_STRING, ORT_OP_ATTR_INTS,     ORT_OP_ATTR_FLOATS,
      ORT_OP_ATTR_STRINGS, ORT_OP_ATTR_TENSOR, ORT_OP_ATTR_GRAPH,  ORT_OP_ATTR_UNDEFINED};
  *out = type_of_kind[static_cast<int>(attribute->attribute.kind())];
}

void ReadOpAttr(const OrtOpAttr* attribute, OrtOpAttrType type, void* buffer, size_t room, size_t* size) {
  OrtOpAttrType own = ORT_OP_ATTR_UNDEFINED;
  OpAttr_GetType(attribute, &own);
  *size = 0;
  check(type == own, "the attribute '{}' is of type {}, not {}", attribute->attribute.name, +own, +type);
  check(type >= ORT_OP_ATTR_INT && type <= ORT_OP_ATTR_STRINGS, "an attribute of type {} has no bytes",
        +type);
  const std::string bytes = bytes_of(attribute->attribute.content);
  *size = bytes.size();
  check_room(buffer ? room : 0, bytes.size(), "the buffer");
  bytes.copy(static_cast<char*>(buffer), bytes.size());
}

// Operators take every type that their schemas allow, so the constraints have nothing to choose.
void CreateOp(const OrtKernelInfo* info, const char* type, const char* domain, int version, const char**,
              const ONNXTensorElementDataType*, int, const OrtOpAttr* const* attributes, int attribute_count,
              int input_count, int output_count, OrtOp** out) {
  check(attribute_count >= 0 && input_count >= 0 && output_count > 0,
        "an operator cannot have {} attributes, {} inputs and {} outputs", attribute_count, input_count,
        output_count);
  Model model;
  import_opset(model.opsets, canonical_domain(domain), version);
  check_opsets_are_known(model.opsets);
  Graph& graph = model.graph;
  Node node{.type = type, .domain = model.opsets[0].domain, .opset = version};
  set_attributes(node, pointers(attributes, static_cast<size_t>(attribute_count), "attributes"));
  for (int i = 0; i < input_count; ++i) {
    graph.declared_inputs.push_back({format_text("input {}", i)});
    node.inputs.push_back(graph.inputs.emplace_back(graph.add_edge()));
  }
  for (int i = 0; i < output_count; ++i) {
    graph.declared_outputs.push_back({format_text("output {}", i)});
    node.outputs.push_back(graph.outputs.emplace_back(graph.add_edge()));
  }
  graph.add_node(std::move(node));
  *out = new OrtOp{Session(std::move(model), {.threads = info->settings->threads})};
}

void ReleaseOp(OrtOp* op) { delete op; }

void InvokeOp(const OrtKernelContext*, const OrtOp* op, const OrtValue* const* inputs, int input_count,
              OrtValue* const* outputs, int output_count) {
  const auto input_names = names_of(op->session.inputs(), input_count);
  const auto output_names = names_of(op->session.outputs(), output_count);
  SmallVector<OrtValue*, 16> results(pointers(outputs, output_names.size(), "outputs"));
  run_on_values(op->session, nullptr, input_names, pointers(inputs, input_names.size(), "inputs"),
                output_names, results);
}

}  // namespace lissom::ort
