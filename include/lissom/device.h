// Tensors in an accelerator's memory.
#pragma once

#include <memory>
#include <string>

#include "lissom/value.h"

namespace lissom {

/// Memory that the CPU cannot read. A Value of the kind `device` lies in one.
class Device : public std::enable_shared_from_this<Device> {
 public:
  virtual ~Device() = default;

  /// The provider that owns the memory: "WebGpuExecutionProvider".
  virtual const std::string& provider() const = 0;
  /// Whether both are the same memory, perhaps through the allocators of two sessions.
  virtual bool is_same(const Device& other) const = 0;
  /// An uninitialised tensor.
  virtual Value allocate(ElementType type, const Shape& shape) const = 0;
  /// Between tensors of one type and shape, each here or on the host. Returns once the copy is complete.
  virtual void copy(const Value& source, const Value& target) const = 0;
};

/// The value itself unless it is on a device, and otherwise a copy.
Value to_host(const Value& value);

/// The tensor itself if it is on the device, and otherwise a copy.
Value to_device(const Value& value, const Device& device);

/// Whether both are tensors with an element in common. A device's address may be a handle, so two tensors on
/// one count only if they start at the same place.
bool share_memory(const Value& a, const Value& b);

/// Between tensors of one type and shape, wherever each lies. Throws if they differ.
void copy_tensor(const Value& source, const Value& target);

}  // namespace lissom
