#include "ops/text/dictionary.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/check.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"

namespace lissom {

namespace {

template <class Word>
[[gnu::always_inline]] inline uint64_t word_at(const char* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// One to one, with all bits affecting the highest.
[[gnu::always_inline]] inline uint64_t mixed(uint64_t word) {
  word *= 0x9e3779b97f4a7c15;
  return (word ^ word >> 32) * 0xd6e8feb86659fd93;
}

uint64_t hash_of_key(std::string_view key) {
  const char* const bytes = key.data();
  const size_t length = key.size();
  if (length >= 8) {
    uint64_t hash = 0;
    for (size_t i = 0; i + 8 < length; i += 8) hash = mixed(hash ^ word_at<uint64_t>(bytes + i)) + length;
    return mixed(hash ^ word_at<uint64_t>(bytes + length - 8));
  }
  if (length >= 4) return mixed(word_at<uint32_t>(bytes) << 32 | word_at<uint32_t>(bytes + length - 4));
  if (length == 0) return 0;
  return mixed(word_at<uint8_t>(bytes) << 16 | word_at<uint8_t>(bytes + length / 2) << 8 |
               word_at<uint8_t>(bytes + length - 1));
}

}  // namespace

Dictionary::Dictionary() : slots_(8), shift_(61) {}
Dictionary::Dictionary(Dictionary&&) noexcept = default;
Dictionary& Dictionary::operator=(Dictionary&&) noexcept = default;
Dictionary::~Dictionary() = default;

[[gnu::always_inline]] inline size_t Dictionary::slot_of(std::string_view key, uint64_t hash) const {
  for (size_t slot = hash >> shift_;; slot = (slot + 1) & (slots_.size() - 1)) {
    if (slots_[slot] == 0) return slot;
    const Entry& entry = entries_[slots_[slot] - 1];
    if (entry.hash == hash && entry.length == key.size() &&
        (key.size() <= 8 || std::memcmp(keys_.data() + entry.start, key.data(), key.size()) == 0))
      return slot;
  }
}

int64_t Dictionary::find(std::string_view key) const {
  const uint32_t found = slots_[slot_of(key, hash_of_key(key))];
  return found ? entries_[found - 1].value : absent;
}

void Dictionary::find_each(int64_t* found, const void* elements, ElementType type, int64_t count) const {
  for (int64_t i = 0; i < count; ++i) {
    if (type == ElementType::string) {
      found[i] = find(static_cast<const std::string_view*>(elements)[i]);
      continue;
    }
    const char* bytes = static_cast<const char*>(elements) + 8 * i;
    // Only zeros and NaNs have other keys than their bytes.
    if (type == ElementType::f64 && !(std::abs(static_cast<const double*>(elements)[i]) > 0))
      bytes = key_at(elements, type, i).data();
    const uint32_t entry = slots_[slot_of({bytes, 8}, mixed(word_at<uint64_t>(bytes)))];
    found[i] = entry ? entries_[entry - 1].value : absent;
  }
}

int64_t& Dictionary::operator[](std::string_view key) {
  // Few collisions make a search predictable, which is worth some room in a small table.
  if ((entries_.size() < 4096 ? 16 : 4) * entries_.size() >= slots_.size()) {
    check(entries_.size() < size_t{1} << 28, "a table has too many keys");
    slots_ = std::vector<uint32_t>(2 * slots_.size());
    --shift_;
    for (uint32_t i = 0; i < entries_.size(); ++i) {
      size_t slot = entries_[i].hash >> shift_;
      while (slots_[slot] != 0) slot = (slot + 1) & (slots_.size() - 1);
      slots_[slot] = i + 1;
    }
  }
  const uint64_t hash = hash_of_key(key);
  uint32_t& found = slots_[slot_of(key, hash)];
  if (found == 0) {
    entries_.push_back({.hash = hash, .start = keys_.size(), .length = key.size(), .value = absent});
    if (key.size() > 8) keys_ += key;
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
