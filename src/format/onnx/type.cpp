#include "format/onnx/type.h"

#include <strings.h>

#include <algorithm>

#include "base/check.h"
#include "format/named_graph.h"
#include "format/tensor_storage.h"

namespace lissom {
namespace {

ElementType declared_element_type(int64_t number) {
  if (number < 0 || number >= element_type_count) {
    fail(ErrorCode::invalid_graph, "{} is not the number of an element type", number);
  }
  return static_cast<ElementType>(number);
}

std::vector<Dimension> decode_shape(Bytes message, const NamedSizes& denoted) {
  std::vector<Dimension> shape;
  for (ProtoMessage list(message); list.next();) {
    if (list.field() != 1) continue;
    if (shape.size() == max_stored_rank) {
      fail(ErrorCode::invalid_graph, "a declared shape has more than {} dimensions", max_stored_rank);
    }
    Dimension& dimension = shape.emplace_back();
    std::string denotation;
    for (ProtoMessage dim(list.bytes()); dim.next();) {
      if (dim.field() == 1) dimension.size = std::max<int64_t>(dim.integer(), -1);
      if (dim.field() == 2) dimension.name = dim.text();
      if (dim.field() == 3) denotation = dim.text();
    }
    for (const auto& [wanted, size] : denoted) {
      if (denotation.empty() || strcasecmp(wanted.c_str(), denotation.c_str()) != 0) continue;
      check(size >= 0 && (dimension.size < 0 || dimension.size == size),
            "the dimension denoted '{}' cannot be fixed at {}", denotation, size);
      dimension = {.size = size};
    }
  }
  return shape;
}

/// The message for one kind. Tensors and maps start with an element type.
ValueType decode_kind(ValueKind kind, Bytes message, const NamedSizes& denoted, int depth) {
  ValueType type{.kind = kind};
  const bool has_shape = kind == ValueKind::tensor || kind == ValueKind::sparse;
  const bool has_element = has_shape || kind == ValueKind::map;
  for (ProtoMessage part(message); part.next();) {
    if (has_element && part.field() == 1) type.element = declared_element_type(part.integer());
    if (part.field() != (has_element ? 2 : 1)) continue;
    if (has_shape) {
      type.shape = decode_shape(part.bytes(), denoted);
    } else {
      type.contained = std::make_shared<const ValueType>(decode_type(part.bytes(), {}, depth + 1));
    }
  }
  return type;
}

}  // namespace

ValueType decode_type(Bytes message, const NamedSizes& denoted, int depth) {
  if (depth > max_nesting) fail(ErrorCode::invalid_graph, "types nest more than {} deep", max_nesting);
  using enum ValueKind;
  static constexpr ValueKind kind_of_field[] = {none, tensor, none, none,   sequence,
                                                map,  none,   none, sparse, optional};
  ValueType type;
  for (ProtoMessage choice(message); choice.next();) {
    const ValueKind kind = choice.field() < std::size(kind_of_field) ? kind_of_field[choice.field()] : none;
    if (kind != none) type = decode_kind(kind, choice.bytes(), denoted, depth);
  }
  return type;
}

ValueInfo decode_value_info(Bytes message, const NamedSizes& denoted) {
  ValueInfo info;
  for (ProtoMessage part(message); part.next();) {
    if (part.field() == 1) info.name = part.text();
    if (part.field() == 2) info.type = decode_type(part.bytes(), denoted);
  }
  return info;
}

}  // namespace lissom
