// Values as clients hold them, and their passage to and from the engine.
#pragma once

#include <memory>

#include "lissom/value.h"
#include "ort/c_api/memory.h"

/// Copies share their elements.
struct OrtValue {
  OrtValue();
  OrtValue(const OrtValue&);
  OrtValue& operator=(const OrtValue&);
  ~OrtValue();

  /// Takes a value that owns its elements, or whose owner outlives this. `model_type` must last likewise
  /// only during the call: it tells what an empty sequence or an absent value would have held.
  explicit OrtValue(const lissom::Value& value, const lissom::ValueType* model_type = nullptr);
  /// A tensor of uninitialised numbers or empty strings.
  OrtValue(OrtAllocator* allocator, lissom::ElementType element_type, std::span<const int64_t> dimensions);

  /// The value for the engine. It may borrow from this.
  lissom::Value borrowed() const;
  /// The same, but keeping alive whatever this does.
  lissom::Value shared() const;
  /// Whether the engine can write to borrowed() in place, on the host or on a device.
  bool is_plain_tensor() const;
  /// Copies in the elements of a tensor of the same type and shape, wherever each lies.
  void assign(const lissom::Value& value);

  /// Throws unless this is a tensor.
  const OrtValue& tensor() const;
  /// Throws unless this is a tensor of strings, dense or sparse.
  std::span<std::string> strings() const;

  lissom::ValueKind kind = lissom::ValueKind::none;

  // Of a tensor, or of a sparse one's values. Unlike in the engine, types narrower than a byte are packed and
  // strings are std::string.
  lissom::ElementType type = lissom::ElementType::undefined;
  lissom::Shape shape;
  size_t size = 0;
  void* data = nullptr;
  std::shared_ptr<const void> owner;
  const OrtMemoryInfo* memory = lissom::ort::cpu_memory();
  std::shared_ptr<const lissom::Device> device;  // if the engine made it on one

  // Of any other kind.
  struct Container {
    lissom::Value value;
    lissom::ValueType type;
    OrtAllocator* allocator = nullptr;  // of a sparse tensor that is yet to be filled
  };
  std::shared_ptr<const Container> container;
};

namespace lissom::ort {

/// A copy whose elements, if it is a tensor, come from the allocator.
OrtValue* new_copy(OrtAllocator* allocator, const Value& value);

}  // namespace lissom::ort
