#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lissom/tensor.h"

namespace lissom {

class Device;

/// `optional` occurs in a ValueType only: a Value of such a type is `none`, or what it contains.
/// `device` occurs in a Value only: a tensor that the CPU cannot read. See device.h.
enum class ValueKind : uint8_t { none, tensor, sequence, map, optional, device, sparse };

std::string_view name_of(ValueKind kind);

/// A tensor of which only some elements are stored. Copies share them.
///
/// The factories check that the sizes of the parts fit. Whoever reads an index checks it, since the parts may
/// be a caller's memory, which can change.
class SparseTensor {
 public:
  /// The numbers are ONNX Runtime's.
  enum class Format : uint8_t { undefined = 0, coo = 1, csr = 2, blocks = 4 };

  /// Values that have no indices yet.
  SparseTensor(Shape shape, Tensor values);

  /// `indices` has for each value its flat position, or its row and its column.
  static SparseTensor coo(Shape shape, const Tensor& values, const Tensor& indices);
  /// `row_starts` has an entry for each row and one more. It may be empty if there are no values.
  static SparseTensor csr(Shape shape, const Tensor& values, Tensor columns, Tensor row_starts);
  /// `values` is [height, width, blocks...], and `indices` is int32 [2, blocks].
  static SparseTensor blocks(Shape shape, Tensor values, Tensor indices);

  Format format() const { return format_; }
  const Shape& shape() const { return shape_; }
  const Tensor& values() const { return values_; }
  /// For COO, [n] or [n, 2]. For CSR, the columns.
  const Tensor& indices() const { return indices_; }
  const Tensor& row_starts() const { return row_starts_; }

  SparseTensor clone() const;

 private:
  Format format_ = Format::undefined;
  Shape shape_;
  Tensor values_;
  Tensor indices_;
  Tensor row_starts_;
};

/// What a model takes or gives: nearly always a tensor. Copies share their elements.
class Value {
 public:
  Value() = default;
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  Value(Tensor tensor) : kind_(ValueKind::tensor), tensor_(std::move(tensor)) {}
  Value(SparseTensor tensor);

  static Value sequence(std::vector<Value> items);
  /// `keys` and `values` have rank 1 and equal length.
  static Value map(Tensor keys, Tensor values);
  /// `handle` has the type and shape, and as its data whatever the device takes for an address.
  static Value on_device(Tensor handle, std::shared_ptr<const Device> device);

  ValueKind kind() const { return kind_; }

  // Each accessor throws if the value is of another kind.
  Tensor& tensor();
  const Tensor& tensor() const;
  std::span<const Value> items() const;
  const Tensor& map_keys() const;
  const Tensor& map_values() const;
  const SparseTensor& sparse() const;
  /// A tensor, or the handle of one on a device.
  const Tensor& any_tensor() const;

  /// Null unless the kind is `device`.
  const Device* device() const;

  /// Shorthand for the shape and the elements of a tensor.
  const Shape& shape() const { return tensor().shape(); }
  template <class T>
  std::span<const T> values() const {
    return tensor().template values<T>();
  }

  /// A copy that owns everything in it.
  Value clone() const;

 private:
  void require_kind(ValueKind kind) const;

  ValueKind kind_ = ValueKind::none;
  Tensor tensor_;
  // The device, the sparse tensor, or a vector of the items or of a map's keys and values.
  std::shared_ptr<const void> rest_;
};

/// One dimension as a model declares it: a fixed size, or free and perhaps named.
struct Dimension {
  int64_t size = -1;  // -1 if free
  std::string name;
};

/// A type as a model declares it.
struct ValueType {
  ValueKind kind = ValueKind::none;              // `none` if undeclared
  ElementType element = ElementType::undefined;  // of a dense or sparse tensor, or of a map's keys
  std::optional<std::vector<Dimension>> shape;   // of either tensor, if its rank is declared
  std::shared_ptr<const ValueType> contained;    // in a sequence or optional, or as a map's values
};

/// ONNX's spelling: "tensor(float)", "seq(map(int64,tensor(float)))".
std::string to_string(const ValueType& type);

/// An input or output of a model.
struct ValueInfo {
  std::string name;
  ValueType type;
};

}  // namespace lissom
