// The numbers in each `switch` are the field numbers of onnx.proto. Other fields are skipped.
#include "format/onnx/reader.h"

#include <algorithm>
#include <bit>

#include "base/check.h"
#include "base/features.h"
#include "format/foreign_file.h"
#include "format/graph_builder.h"
#include "format/known_opsets.h"
#include "format/onnx/tensor.h"
#include "format/onnx/type.h"
#include "format/ort/reader.h"

namespace lissom {
namespace {

/// AttributeProto.AttributeType, less the lists that no operator takes.
enum class AttributeType : int64_t {
  undefined = 0,
  real = 1,
  integer = 2,
  text = 3,
  tensor = 4,
  graph = 5,
  reals = 6,
  integers = 7,
  texts = 8,
  sparse_tensor = 11,
  type = 13,
};

std::string_view decode_domain(const ProtoMessage& message) { return canonical_domain(message.text()); }

void add_import(std::vector<OpsetImport>& imports, Bytes message) {
  std::string_view domain;
  int64_t version = 0;
  for (ProtoMessage import(message); import.next();) {
    if (import.field() == 1) domain = decode_domain(import);
    if (import.field() == 2) version = import.integer();
  }
  import_opset(imports, domain, version);
}

class ModelDecoder {
 public:
  ModelDecoder(std::shared_ptr<const MappedFile> file, ExternalData external, const Options& options,
               bool keeps_types)
      : tensors_(std::move(file), std::move(external), options),
        denoted_(options.denoted_dimensions),
        keeps_types_(keeps_types) {}

  void decode(NamedModel& model, Bytes message) {
    Metadata& metadata = model.metadata;
    std::optional<Bytes> graph_message;
    std::vector<Bytes> function_messages;
    for (ProtoMessage part(message); part.next();) {
      switch (part.field()) {
        case 1: model.ir_version = part.integer(); break;
        case 2: metadata.producer_name = part.text(); break;
        case 3: metadata.producer_version = part.text(); break;
        case 4: metadata.domain = part.text(); break;
        case 5: metadata.version = part.integer(); break;
        case 6: metadata.description = part.text(); break;
        case 7: graph_message = part.bytes(); break;
        case 8: add_import(model.opsets, part.bytes()); break;
        case 14: metadata.custom.emplace_back(decode_entry(part.bytes())); break;
        case 25: function_messages.push_back(part.bytes()); break;
        default: break;
      }
    }
    if (!graph_message) fail(ErrorCode::invalid_protobuf, "it has no graph: it is truncated, or no model");
    if (model.opsets.empty()) fail(ErrorCode::invalid_graph, "it imports no opset: it may be truncated");
    check_opsets_are_known(model.opsets);

    metadata.graph_description = decode_graph(model.graph, *graph_message, 0);
    metadata.graph_name = model.graph.name;
    model.functions = std::vector<NamedFunction>(function_messages.size());
    for (size_t i = 0; i < function_messages.size(); ++i)
      decode_function(model.functions[i], function_messages[i]);
  }

 private:
  /// Returns the graph's description.
  std::string_view decode_graph(NamedGraph& graph, Bytes message, int depth) {
    if (depth > max_nesting) fail(ErrorCode::invalid_graph, "subgraphs nest more than {} deep", max_nesting);
    std::string_view description;
    for (ProtoMessage part(message); part.next();) {
      switch (part.field()) {
        case 1: decode_node(graph.nodes.emplace_back(), part.bytes(), depth); break;
        case 2: graph.name = part.text(); break;
        case 5: graph.initializers.push_back(tensors_.dense(part.bytes())); break;
        case 10: description = part.text(); break;
        case 11: graph.inputs.push_back(decode_value_info(part.bytes(), denoted_)); break;
        case 12: graph.outputs.push_back(decode_value_info(part.bytes())); break;
        case 15: graph.initializers.push_back(tensors_.sparse(part.bytes())); break;
        default: break;
      }
      if (keeps_types_ && part.field() >= 11 && part.field() <= 13)
        graph.values.push_back(decode_value_info(part.bytes()));
    }
    return description;
  }

  void decode_function(NamedFunction& function, Bytes message) {
    NamedGraph& body = function.body;
    for (ProtoMessage part(message); part.next();) {
      switch (part.field()) {
        case 1: body.name = part.text(); break;
        case 4: body.inputs.push_back({std::string(part.text())}); break;
        case 5: body.outputs.push_back({std::string(part.text())}); break;
        case 7: decode_node(body.nodes.emplace_back(), part.bytes(), 0); break;
        case 9: add_import(function.opsets, part.bytes()); break;
        case 10: function.domain = decode_domain(part); break;
        case 11: add_attribute(function.defaults, part.bytes(), 0); break;
        case 12:
          if (keeps_types_) body.values.push_back(decode_value_info(part.bytes()));
          break;
        case 13: function.overload = part.text(); break;
        default: break;
      }
    }
    check_opsets_are_known(function.opsets);
  }

  void decode_node(NamedNode& node, Bytes message, int depth) {
    SmallVector<std::string_view, 8> inputs;
    SmallVector<std::string_view, 4> outputs;
    for (ProtoMessage part(message); part.next();) {
      switch (part.field()) {
        case 1: inputs.push_back(part.text()); break;
        case 2: outputs.push_back(part.text()); break;
        case 3: node.name = part.text(); break;
        case 4: node.type = part.text(); break;
        case 5: add_attribute(node.attributes, part.bytes(), depth); break;
        case 7: node.domain = decode_domain(part); break;
        case 8: node.overload = part.text(); break;
        default: break;
      }
    }
    if (node.type.empty()) fail(ErrorCode::invalid_graph, "the node '{}' names no operator", node.name);
    node.input_count = static_cast<uint32_t>(inputs.size());
    inputs.append(outputs);
    node.names.assign(inputs.begin(), inputs.end());
  }

  void add_attribute(std::vector<NamedAttribute>& attributes, Bytes message, int depth) {
    if (attributes.size() == max_list_length) {
      fail(ErrorCode::invalid_graph, "a node or function has more than {} attributes", max_list_length);
    }
    using enum AttributeType;
    NamedAttribute& attribute = attributes.emplace_back();
    std::string_view reference;
    AttributeType declared = undefined;
    AttributeType found = undefined;  // early models declare no type
    float f = 0;
    int64_t i = 0;
    std::string_view s;
    Bytes nested;
    std::vector<float> floats;
    std::vector<int64_t> ints;
    std::vector<std::string> strings;
    // Lists can be long. What is reserved for them and never used is never touched either.
    const auto add_float = [&](uint64_t bits) {
      if (floats.empty()) floats.reserve(message.size() / 4);
      floats.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    };
    const auto add_int = [&](uint64_t bits) {
      if (ints.empty()) ints.reserve(message.size() / 2);
      ints.push_back(static_cast<int64_t>(bits));
    };
    for (ProtoMessage part(message); part.next();) {
      switch (part.field()) {
        case 1: attribute.name = part.text(); break;
        case 2: found = real, f = part.real(); break;
        case 3: found = integer, i = part.integer(); break;
        case 4: found = text, s = part.text(); break;
        case 5: found = tensor, nested = part.bytes(); break;
        case 6: found = graph, nested = part.bytes(); break;
        case 7: found = reals, part.for_each_number(WireType::fixed32, add_float); break;
        case 8: found = integers, part.for_each_number(WireType::varint, add_int); break;
        case 9: found = texts, strings.emplace_back(part.text()); break;
        case 14: found = type, nested = part.bytes(); break;
        case 20: declared = static_cast<AttributeType>(part.integer()); break;
        case 21: reference = part.text(); break;
        case 22: found = sparse_tensor, nested = part.bytes(); break;
        default: break;
      }
    }

    auto& value = attribute.value;
    if (!reference.empty()) {
      value = AttributeReference{reference};
      return;
    }
    const auto content = [&]() -> Attribute::Content& {
      return *value.emplace<std::unique_ptr<Attribute::Content>>(std::make_unique<Attribute::Content>());
    };
    switch (declared == undefined ? found : declared) {
      case real: content() = f; break;
      case integer: content() = i; break;
      case text: content() = std::string(s); break;
      case reals: content() = std::move(floats); break;
      case integers: content() = std::move(ints); break;
      case texts: content() = std::move(strings); break;
      case type: content() = decode_type(nested); break;
      case tensor: value = tensors_.dense(nested).constant; break;
      case sparse_tensor: value = tensors_.sparse(nested).constant; break;
      case graph:
        decode_graph(*value.emplace<std::shared_ptr<NamedGraph>>(std::make_shared<NamedGraph>()), nested,
                     depth + 1);
        break;
      default:
        fail(ErrorCode::invalid_graph, "the attribute '{}' has the unsupported type {}", attribute.name,
             static_cast<int64_t>(declared));
    }
  }

  TensorDecoder tensors_;
  const NamedSizes& denoted_;
  bool keeps_types_;
};

/// A model's bytes, and where they come from.
struct Origin {
  static Origin of_file(const std::string& path, const Options& options) {
    const std::shared_ptr<const MappedFile> file = MappedFile::open(path, options.copy_files);
    return {file->bytes(), file, path};
  }

  Bytes bytes;
  std::shared_ptr<const MappedFile> file;  // null for bytes in memory
  std::string path;
};

/// Throws the error again, saying which model it is about.
[[noreturn]] void fail_to_load(const Origin& origin, const Error& error) {
  const std::string source = origin.file ? format_text("'{}'", origin.path) : "the model";
  const bool malformed = !is_ort_format(origin.bytes) && error.code() == ErrorCode::invalid_protobuf;
  if (const char* foreign = malformed ? describe_foreign_file(origin.bytes) : nullptr) {
    fail(error.code(), "cannot load {}: it is no ONNX model, but {}", source, foreign);
  }
  fail(error.code(), "cannot load {}: {}{}", source, malformed ? "it is no valid ONNX file: " : "",
       error.what());
}

/// `keeps_types` asks for Graph::declared_types.
void decode_into(NamedModel& model, const Origin& origin, const Options& options, bool keeps_types) try {
  model.path = origin.path;
  model.file = origin.file;
  if (is_ort_format(origin.bytes))
    return linked<decode_ort_model>()(model, origin.bytes, origin.file, keeps_types);
  const std::string& folder = options.external_data_folder;
  ExternalData external =
      origin.file && folder.empty() ? ExternalData::beside(origin.path) : ExternalData::in_folder(folder);
  ModelDecoder(origin.file, std::move(external), options, keeps_types).decode(model, origin.bytes);
} catch (const Error& error) {
  fail_to_load(origin, error);
}

Model read(const Origin& origin, const Options& options) {
  NamedModel named;
  decode_into(named, origin, options,
              !options.custom_operators.empty() || options.check_declarations || options.providers);
  try {
    return build_model(std::move(named));
  } catch (const Error& error) {
    fail_to_load(origin, error);
  }
}

}  // namespace

Model read_onnx_file(const std::string& path, const Options& options) {
  const Origin origin = Origin::of_file(path, options);
  Model model = read(origin, options);
  origin.file->release(origin.bytes);  // all but the large tensors has been copied
  return model;
}

Model read_onnx_bytes(std::span<const std::byte> bytes, const Options& options) {
  return read({bytes}, options);
}

NamedModel decode_onnx_file(const std::string& path, const Options& options) {
  NamedModel model;
  decode_into(model, Origin::of_file(path, options), options, true);
  return model;
}

NamedModel decode_onnx_bytes(std::span<const std::byte> bytes, const Options& options) {
  NamedModel model;
  const std::string_view copy = model.keep({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  decode_into(model, {std::as_bytes(std::span(copy))}, options, true);
  return model;
}

}  // namespace lissom
