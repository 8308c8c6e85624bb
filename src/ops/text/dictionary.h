// Looking up strings and numbers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lissom/tensor.h"

namespace lissom {

/// A hash table from bytes to numbers that are not negative.
class Dictionary {
 public:
  static constexpr int64_t absent = -1;

  Dictionary();
  Dictionary(Dictionary&&) noexcept;
  Dictionary& operator=(Dictionary&&) noexcept;
  ~Dictionary();

  int64_t size() const { return std::ssize(entries_); }
  /// Adds the key, as `absent`, if it is new. The reference lasts until the next addition.
  int64_t& operator[](std::string_view key);
  int64_t find(std::string_view key) const;
  /// The same for each of some elements: see key_at.
  void find_each(int64_t* found, const void* elements, ElementType type, int64_t count) const;

 private:
  struct Entry {
    uint64_t hash;  // which tells apart all keys of one length up to 8
    size_t start;   // in keys_, which has only the longer ones
    size_t length;
    int64_t value;
  };

  size_t slot_of(std::string_view key, uint64_t hash) const;

  std::string keys_;
  std::vector<Entry> entries_;
  std::vector<uint32_t> slots_;  // an entry's position plus 1, or 0
  int shift_;                    // from a hash to its first slot
};

template <class T>
std::string_view as_key(const T& plain) {
  return {reinterpret_cast<const char*>(&plain), sizeof plain};
}

/// The type to which the elements of a type are widened to serve as keys: string, i64 or f64.
ElementType key_type(ElementType type);
/// The key of an element of a key type. All NaNs are one key, and so are both zeros.
std::string_view key_at(const void* elements, ElementType type, int64_t index);
/// The position of each element. If one repeats, the last counts, or else the first.
Dictionary positions_of(const Tensor& keys, bool last_counts = true);
/// The positions of a list of strings or int64, in the order of a map: ascending. If one repeats, the last
/// counts.
Shape key_order(const Tensor& keys);
/// The elements at some positions along the last axis.
Tensor picked(const Tensor& tensor, std::span<const int64_t> positions);

}  // namespace lissom
