#include "format/onnx/tensor.h"

#include <charconv>
#include <optional>

#include "base/check.h"
#include "base/types/element_traits.h"
#include "format/foreign_file.h"
#include "format/tensor_storage.h"

namespace lissom {
namespace {

enum TensorField : uint32_t {
  dims = 1,
  data_type = 2,
  segment = 3,
  float_data = 4,
  int32_data = 5,
  string_data = 6,
  int64_data = 7,
  tensor_name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14,
};

/// The repeated field that holds a type's elements when they are not raw.
struct ListFormat {
  TensorField field;
  WireType encoding;
  size_t bytes;  // that each of its numbers gives
};

ListFormat list_format(ElementType type) {
  using enum ElementType;
  if (type == f32 || type == complex64) return {float_data, WireType::fixed32, 4};
  if (type == f64 || type == complex128) return {double_data, WireType::fixed64, 8};
  const TensorField field = type == i64 ? int64_data : type == u32 || type == u64 ? uint64_data : int32_data;
  return {field, WireType::varint, size_of(type)};
}

std::shared_ptr<Constant> decode_strings(const Shape& shape, Bytes message) {
  std::vector<std::string_view> texts;
  for (ProtoMessage tensor(message); tensor.next();) {
    if (tensor.field() == string_data) texts.push_back(tensor.text());
  }
  return Constant::of(Tensor::of(shape, texts));
}

/// Rewrites a list of numbers as the raw data that it stands for.
std::shared_ptr<Constant> decode_list(ElementType type, const Shape& shape, Bytes message) {
  const ListFormat format = list_format(type);
  const bool six_bits = bit_width(type) == 6;  // unlike raw data, a list does not pack these
  const ElementType stored = six_bits ? ElementType::u8 : type;
  const uint64_t expected = stored_size(stored, element_count(shape)) / format.bytes;
  // Each number takes at least a byte of the message, which bounds the allocation.
  std::vector<std::byte> raw(expected <= message.size() ? static_cast<size_t>(expected) * format.bytes : 0);
  size_t filled = 0;
  uint64_t found = 0;
  const auto append = [&](uint64_t number) {
    ++found;
    if (filled == raw.size()) return;
    if (type == ElementType::boolean) number = number != 0;
    if (six_bits) number &= 63;
    for (size_t i = 0; i < format.bytes; ++i) raw[filled++] = static_cast<std::byte>(number >> (8 * i));
  };
  for (ProtoMessage tensor(message); tensor.next();) {
    if (tensor.field() == format.field) tensor.for_each_number(format.encoding, append);
  }
  check(found == expected, "{} of shape {} takes {} numbers, but there are {}", type, shape, expected, found);
  const Tensor elements = constant_from_stored(stored, shape, raw, nullptr)->tensor;
  return Constant::of(Tensor::view(type, shape, elements.data(), elements.owner()));
}

void append_dims(Shape& shape, const ProtoMessage& message) {
  message.for_each_number(WireType::varint, [&](uint64_t size) {
    if (shape.size() == max_stored_rank) {
      fail(ErrorCode::invalid_graph, "a tensor has more than {} dimensions", max_stored_rank);
    }
    shape.push_back(static_cast<int64_t>(size));
  });
}

uint64_t parse_size(std::string_view text, const char* what) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  check(error == std::errc() && end == text.data() + text.size(), "'{}' is no valid external data {}", text,
        what);
  return number;
}

[[noreturn]] void fail_in_tensor(std::string_view name, const Error& error) {
  fail(error.code() == ErrorCode::invalid_argument ? ErrorCode::invalid_graph : error.code(),
       "the tensor '{}': {}", name, error.what());
}

std::string_view without_dot(std::string_view path) { return path.substr(path.starts_with("./") ? 2 : 0); }

}  // namespace

struct TensorDecoder::Fields {
  std::string_view name;
  Shape shape;
  int64_t type = 0;
  std::optional<Bytes> raw;
  bool segmented = false;

  // The last field with floating-point numbers: if it is packed and alone, it is as good as raw data.
  std::optional<ProtoMessage> reals;
  size_t real_field_count = 0;

  bool external = false;
  std::string_view location;
  std::string_view offset = "0";
  std::string_view length = "0";  // which leaves it to the shape
};

NamedConstant TensorDecoder::dense(Bytes message) {
  const std::string_view key(reinterpret_cast<const char*>(message.data()), message.size());
  const bool is_short = key.size() <= 48;
  if (is_short) {
    if (const auto found = short_lists_.find(key); found != short_lists_.end()) return found->second;
  }
  Fields fields;
  std::string_view& name = fields.name;
  for (ProtoMessage tensor(message); tensor.next();) {
    switch (tensor.field()) {
      case dims: append_dims(fields.shape, tensor); break;
      case data_type: fields.type = tensor.integer(); break;
      case segment: fields.segmented = true; break;
      case tensor_name: name = tensor.text(); break;
      case raw_data: fields.raw = tensor.bytes(); break;
      case data_location: fields.external = tensor.integer() == 1; break;
      case float_data:
      case double_data:
        fields.reals = tensor;
        ++fields.real_field_count;
        break;
      case external_data: {
        const auto [key, value] = decode_entry(tensor.bytes());
        if (key == "location") fields.location = value;
        if (key == "offset") fields.offset = value;
        if (key == "length") fields.length = value;
        break;
      }
      default: break;
    }
  }
  try {
    NamedConstant result{name, decode(fields, message)};
    if (is_short && result.constant->tensor.type() == ElementType::i64) short_lists_.emplace(key, result);
    return result;
  } catch (const Error& error) {
    fail_in_tensor(name, error);
  }
}

std::shared_ptr<Constant> TensorDecoder::decode(const Fields& fields, Bytes message) {
  const ElementType type = element_type_from(fields.type);
  check(!fields.segmented, "tensors in segments are not supported");
  if (fields.external) return decode_external(type, fields);
  if (fields.raw && !fields.raw->empty()) return constant_from_stored(type, fields.shape, *fields.raw, file_);
  if (type == ElementType::string) return decode_strings(fields.shape, message);
  if (fields.real_field_count == 1 && fields.reals->field() == list_format(type).field &&
      fields.reals->wire_type() == WireType::delimited) {
    return constant_from_stored(type, fields.shape, fields.reals->bytes(), file_);
  }
  return decode_list(type, fields.shape, message);
}

std::shared_ptr<Constant> TensorDecoder::decode_external(ElementType type, const Fields& fields) {
  for (const auto& [name, replacement] : options_.initializers) {
    if (name == fields.name && replacement.type() == type && replacement.shape() == fields.shape) {
      return Constant::of(replacement);
    }
  }
  const uint64_t offset = parse_size(fields.offset, "offset");
  const uint64_t stated = parse_size(fields.length, "length");
  const uint64_t length = stated ? stated : stored_size(type, element_count(fields.shape));
  std::optional<Bytes> given;
  for (const auto& [location, contents] : options_.external_files) {
    if (without_dot(location) == without_dot(fields.location)) given = contents;
  }
  if (!given && !options_.external_files.empty()) {
    fail(ErrorCode::no_such_file, "its file '{}' is not among the external data files that were given",
         fields.location);
  }
  const std::shared_ptr<const MappedFile> file =
      given ? nullptr : external_.open(fields.location, options_.copy_files);
  const Bytes bytes = given ? *given : file->bytes();
  if (offset > bytes.size() || length > bytes.size() - offset) {
    const char* foreign = describe_foreign_file(bytes);
    fail(ErrorCode::invalid_graph, "it needs {} bytes at offset {}, but '{}' has {} bytes: it is {}", length,
         offset, fields.location, bytes.size(), foreign ? foreign : "truncated, or belongs to another model");
  }
  std::shared_ptr<Constant> constant = constant_from_stored(
      type, fields.shape, bytes.subspan(static_cast<size_t>(offset), static_cast<size_t>(length)), file);
  if (file)
    constant->external =
        std::make_shared<ExternalRange>(ExternalRange{std::string(fields.location), offset, length});
  return constant;
}

NamedConstant TensorDecoder::sparse(Bytes message) {
  NamedConstant values;
  NamedConstant indices;
  Shape shape;
  for (ProtoMessage tensor(message); tensor.next();) {
    switch (tensor.field()) {
      case 1: values = dense(tensor.bytes()); break;
      case 2: indices = dense(tensor.bytes()); break;
      case 3: append_dims(shape, tensor); break;
      default: break;
    }
  }
  try {
    check(values.constant && indices.constant, "a sparse tensor needs values and indices");
    const uint64_t size =
        static_cast<uint64_t>(element_count(shape)) * size_of(values.constant->tensor.type());
    check(size <= dense_budget_, "a sparse tensor of shape {} is too large to be made dense", shape);
    dense_budget_ -= size;
    return {values.name,
            Constant::of(dense_from_sparse(shape, values.constant->tensor, indices.constant->tensor))};
  } catch (const Error& error) {
    fail_in_tensor(values.name, error);
  }
}

std::pair<std::string_view, std::string_view> decode_entry(Bytes message) {
  std::pair<std::string_view, std::string_view> entry;
  for (ProtoMessage field(message); field.next();) {
    if (field.field() == 1) entry.first = field.text();
    if (field.field() == 2) entry.second = field.text();
  }
  return entry;
}

}  // namespace lissom
