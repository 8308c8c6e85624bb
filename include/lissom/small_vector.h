#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <type_traits>

namespace lissom {

namespace detail {

/// The part of SmallVector that does not depend on the element type, so that it is compiled once.
struct SmallStorage {
  void* heap = nullptr;  // null while the elements are inline
  uint32_t size = 0;
  uint32_t capacity = 0;

  /// Replaces `removed` elements at `position` with `added` ones, copied from `source` unless that
  /// is null. A source inside the vector itself may only be appended.
  void splice(void* inline_elements, size_t element_size, size_t position, size_t removed, const void* source,
              size_t added);
};

}  // namespace detail

/// A vector of plain values that holds the first N without allocating.
template <class T, size_t N>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() { storage_.capacity = N; }
  explicit SmallVector(size_t count, T value = T()) : SmallVector() { resize(count, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector() { append({values.begin(), values.size()}); }
  SmallVector(std::span<const T> values) : SmallVector() { append(values); }
  SmallVector(const SmallVector& other) : SmallVector() { append(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) splice(0, size(), other.data(), other.size());
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  size_t size() const { return storage_.size; }
  bool empty() const { return size() == 0; }
  T* data() { return static_cast<T*>(storage_.heap ? storage_.heap : static_cast<void*>(inline_)); }
  const T* data() const {
    return static_cast<const T*>(storage_.heap ? storage_.heap : static_cast<const void*>(inline_));
  }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  /// The elements from `first` up to, but without, `last`.
  std::span<const T> slice(size_t first, size_t last) const { return {data() + first, last - first}; }
  std::span<const T> from(size_t first) const { return slice(first, size()); }

  void push_back(T value) { insert(size(), value); }
  void pop_back() { --storage_.size; }
  void clear() { storage_.size = 0; }
  void append(std::span<const T> values) { splice(size(), 0, values.data(), values.size()); }
  void insert(size_t position, T value) { splice(position, 0, &value, 1); }
  void erase(size_t position) { splice(position, 1, nullptr, 0); }
  void resize(size_t count, T value = T()) {
    const size_t kept = count < size() ? count : size();
    splice(kept, size() - kept, nullptr, count - kept);
    for (size_t i = kept; i < count; ++i) data()[i] = value;
  }

  bool operator==(const SmallVector& other) const {
    if (size() != other.size()) return false;
    for (size_t i = 0; i < size(); ++i) {
      if (!(data()[i] == other[i])) return false;
    }
    return true;
  }

 private:
  void splice(size_t position, size_t removed, const T* source, size_t added) {
    storage_.splice(inline_, sizeof(T), position, removed, source, added);
  }
  void release() {
    if (storage_.heap) ::operator delete(storage_.heap);
  }
  void take(SmallVector& other) {
    storage_ = other.storage_;
    if (!storage_.heap) std::memcpy(inline_, other.inline_, size() * sizeof(T));
    other.storage_ = {.heap = nullptr, .size = 0, .capacity = N};
  }

  detail::SmallStorage storage_;
  alignas(T) std::byte inline_[N * sizeof(T)];
};

}  // namespace lissom
