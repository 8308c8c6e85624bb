#include "lissom/device.h"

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

void copy_tensor(const Value& source, const Value& target) {
  const Tensor &from = source.any_tensor(), &to = target.any_tensor();
  check(from.type() == to.type() && from.shape() == to.shape(), "a tensor {}{} cannot hold {}{}", to.type(),
        to.shape(), from.type(), from.shape());
  check(from.type() != ElementType::string, "strings cannot be copied to or from a device");
  if (from.size() == 0) return;
  if (source.device() && target.device() && !source.device()->is_same(*target.device())) {
    target.device()->copy(to_host(source), target);
  } else if (const Device* device = target.device() ? target.device() : source.device()) {
    device->copy(source, target);
  } else {
    std::memmove(const_cast<void*>(to.data()), from.data(), from.byte_size());
  }
}

}  // namespace lissom
