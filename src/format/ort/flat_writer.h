// Writing FlatBuffers. Offsets point forwards, so a buffer is built from its end, each object after its
// parts.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/function.h"
#include "lissom/tensor.h"

namespace lissom {

/// An object in the buffer, by its distance from the end. 0 stands for none.
enum class FlatRef : uint32_t {};

/// A field of a table. One that refers to no object is left out.
struct FlatField {
  FlatField(int field_slot, FlatRef object) : slot(field_slot), bits(static_cast<uint32_t>(object)) {}
  FlatField(int field_slot, uint64_t number, size_t bytes)
      : slot(field_slot), bits(number), size(bytes), is_offset(false) {}

  int slot;
  uint64_t bits;
  size_t size = 4;
  bool is_offset = true;
};

/// Throws once the buffer would outgrow the format's 2 GB.
class FlatWriter {
 public:
  /// Equal strings are written once.
  FlatRef text(std::string_view text);
  /// A vector of the tensor's bytes, which are not copied. They are aligned for use in place.
  FlatRef bytes(Tensor tensor);
  /// A vector of numbers of 4 or 8 bytes, or of structures of `group` numbers each.
  template <class T>
  FlatRef numbers(std::span<const T> items, size_t group = 1) {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    align(items.size_bytes(), sizeof(T));
    for (size_t i = items.size(); i-- > 0;) prepend(std::bit_cast<Bits>(items[i]), sizeof(T));
    return end_vector(items.size() / group);
  }
  FlatRef list(std::span<const FlatRef> items);
  FlatRef table(std::initializer_list<FlatField> fields);

  /// Ends the buffer, and gives its bytes in order. The identifier has four letters.
  void finish(FlatRef root, std::string_view identifier, FunctionRef<void(std::string_view)> write);

 private:
  /// Small objects in reverse, and before them in the buffer a tensor, if there is one.
  struct Piece {
    std::string reversed;
    Tensor tensor;
  };

  FlatRef end_vector(size_t count);
  /// Pads so that an object of this size starts aligned if it is added next.
  void align(uint64_t size, size_t alignment);
  void prepend(std::string_view bytes);
  void prepend(uint64_t number, size_t size);
  void prepend(FlatRef object);
  void grow(uint64_t bytes);

  std::vector<Piece> pieces_ = std::vector<Piece>(1);  // from the end of the buffer
  uint32_t size_ = 0;
  std::map<std::string, FlatRef, std::less<>> texts_;
  std::map<std::string, uint32_t> layouts_;
};

}  // namespace lissom
