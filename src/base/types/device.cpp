#include "lissom/device.h"

#include <cstdint>
#include <cstring>

#include "base/check.h"

namespace lissom {

Value to_host(const Value& value) {
  if (!value.device()) return value;
  Value copy = Tensor(value.any_tensor().type(), value.any_tensor().shape());
  copy_tensor(value, copy);
  return copy;
}

Value to_device(const Value& value, const Device& device) {
  if (value.device() && value.device()->is_same(device)) return value;
  Value copy = device.allocate(value.any_tensor().type(), value.any_tensor().shape());
  copy_tensor(value, copy);
  return copy;
}

bool share_memory(const Value& a, const Value& b) {
  if (a.kind() != b.kind() || (a.kind() != ValueKind::tensor && a.kind() != ValueKind::device)) return false;
  const Tensor &first = a.any_tensor(), &second = b.any_tensor();
  const auto start_a = reinterpret_cast<uintptr_t>(first.data());
  const auto start_b = reinterpret_cast<uintptr_t>(second.data());
  if (a.kind() == ValueKind::device)
    return start_a == start_b && first.size() > 0 && a.device()->is_same(*b.device());
  return start_a < start_b + second.byte_size() && start_b < start_a + first.byte_size();
}

void copy_tensor(const Value& source, const Value& target) {
  const Tensor &from = source.any_tensor(), &to = target.any_tensor();
  check(from.type() == to.type() && from.shape() == to.shape(), "a tensor {}{} cannot hold {}{}", to.type(),
        to.shape(), from.type(), from.shape());
  check(from.type() != ElementType::string, "strings cannot be copied to or from a device");
  if (from.size() == 0 || (from.data() == to.data() && share_memory(source, target))) return;
  if (source.device() && target.device() && !source.device()->is_same(*target.device())) {
    target.device()->copy(to_host(source), target);
  } else if (const Device* device = target.device() ? target.device() : source.device()) {
    device->copy(source, target);
  } else {
    std::memmove(const_cast<void*>(to.data()), from.data(), from.byte_size());
  }
}

}  // namespace lissom
