#include "ops/text/dictionary.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>

#include "base/check.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"

namespace lissom {

Dictionary::Dictionary() : slots_(8) {}
Dictionary::Dictionary(Dictionary&&) noexcept = default;
Dictionary& Dictionary::operator=(Dictionary&&) noexcept = default;
Dictionary::~Dictionary() = default;

size_t Dictionary::slot_of(std::string_view key) const {
  for (size_t slot = std::hash<std::string_view>()(key);; ++slot) {
    slot &= slots_.size() - 1;
    if (slots_[slot] == 0 || key_of(entries_[slots_[slot] - 1]) == key) return slot;
  }
}

int64_t Dictionary::find(std::string_view key) const {
  const uint32_t found = slots_[slot_of(key)];
  return found ? entries_[found - 1].value : absent;
}

int64_t& Dictionary::operator[](std::string_view key) {
  if (2 * entries_.size() >= slots_.size()) {
    check(entries_.size() < size_t{1} << 28, "a table has too many keys");
    slots_.assign(2 * slots_.size(), 0);
    for (uint32_t i = 0; i < entries_.size(); ++i) slots_[slot_of(key_of(entries_[i]))] = i + 1;
  }
  uint32_t& found = slots_[slot_of(key)];
  if (found == 0) {
    entries_.push_back({.start = keys_.size(), .length = key.size(), .value = absent});
    keys_ += key;
    found = static_cast<uint32_t>(entries_.size());
  }
  return entries_[found - 1].value;
}

ElementType key_type(ElementType type) {
  if (type == ElementType::string) return type;
  return types::floats.contains(type) ? ElementType::f64 : ElementType::i64;
}

std::string_view key_at(const void* elements, ElementType type, int64_t index) {
  if (type == ElementType::string) return static_cast<const std::string_view*>(elements)[index];
  if (type == ElementType::i64) return as_key(static_cast<const int64_t*>(elements)[index]);
  static constexpr double zero = 0, not_a_number = std::numeric_limits<double>::quiet_NaN();
  const double& number = static_cast<const double*>(elements)[index];
  return as_key(number == 0 ? zero : std::isnan(number) ? not_a_number : number);
}

Dictionary positions_of(const Tensor& keys, bool last_counts) {
  const Tensor wide = converted(keys, key_type(keys.type()));
  Dictionary positions;
  for (int64_t i = 0; i < wide.size(); ++i) {
    int64_t& position = positions[key_at(wide.data(), wide.type(), i)];
    if (last_counts || position == Dictionary::absent) position = i;
  }
  return positions;
}

Shape key_order(const Tensor& keys) {
  const Dictionary positions = positions_of(keys);
  Shape order;
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (positions.find(key_at(keys.data(), keys.type(), i)) == i) order.push_back(i);
  }
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    if (keys.type() == ElementType::i64) return keys.values<int64_t>()[a] < keys.values<int64_t>()[b];
    return keys.values<std::string_view>()[a] < keys.values<std::string_view>()[b];
  });
  return order;
}

Tensor picked(const Tensor& tensor, std::span<const int64_t> positions) {
  Shape shape = tensor.shape();
  const int64_t length = std::exchange(shape.back(), std::ssize(positions));
  Tensor result(tensor.type(), shape);
  const size_t size = size_of(tensor.type());
  auto* next = static_cast<std::byte*>(result.data());
  for (int64_t row = 0, end = tensor.size(); row < end; row += length) {
    for (const int64_t position : positions) {
      std::memcpy(next, static_cast<const std::byte*>(tensor.data()) + (row + position) * size, size);
      next += size;
    }
  }
  return tensor.type() == ElementType::string ? result.clone() : result;
}

}  // namespace lissom
