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
enum class ValueKind : uint8_t { none, tensor, sequence, map, optional, device };

std::string_view name_of(ValueKind kind);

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
  std::shared_ptr<const void> rest_;  // the device, or a vector of the items or of a map's keys and values
};

/// One dimension as a model declares it: a fixed size, or free and perhaps named.
struct Dimension {
  int64_t size = -1;  // -1 if free
  std::string name;
};

/// A type as a model declares it.
struct ValueType {
  ValueKind kind = ValueKind::none;              // `none` if undeclared
  ElementType element = ElementType::undefined;  // of a tensor, or of a map's keys
  std::optional<std::vector<Dimension>> shape;   // of a tensor, if its rank is declared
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
