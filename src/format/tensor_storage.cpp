#include "format/tensor_storage.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/check.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"

namespace lissom {
namespace {

/// Elements form a stream of bits, the lowest first.
void unpack(uint8_t* elements, int64_t count, int bits, const std::byte* packed) {
  unsigned pending = 0;
  int pending_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (pending_bits < bits) {
      pending |= static_cast<unsigned>(*packed++) << pending_bits;
      pending_bits += 8;
    }
    elements[i] = static_cast<uint8_t>(pending & ((1u << bits) - 1));
    pending >>= bits;
    pending_bits -= bits;
  }
}

/// The size of the numbers whose bytes this host orders otherwise than a file, or else 1.
size_t swapped_size(ElementType type) {
  if (std::endian::native == std::endian::little) return 1;
  return size_of(type) / (type == ElementType::complex64 || type == ElementType::complex128 ? 2 : 1);
}

/// A constant that is unpacked to a byte for each element only if something reads it so.
std::shared_ptr<Constant> left_packed(ElementType type, const Shape& shape,
                                      const std::shared_ptr<const Constant>& stored) {
  const auto unpacked = [=] {
    Tensor tensor(type, shape);
    unpack(static_cast<uint8_t*>(tensor.data()), tensor.size(), bit_width(type),
           static_cast<const std::byte*>(stored->tensor.data()));
    stored->release_pages();
    return tensor;
  };
  const Constant* sources[] = {stored.get()};
  std::shared_ptr<Constant> constant = Constant::derived({type, shape, unpacked}, "unpacked", sources);
  constant->stored = stored;
  return constant;
}

}  // namespace

uint64_t stored_size(ElementType type, int64_t count) {
  const auto elements = static_cast<uint64_t>(count);
  return bit_width(type) < 8 ? (elements * bit_width(type) + 7) / 8 : elements * size_of(type);
}

std::shared_ptr<Constant> constant_from_stored(ElementType type, const Shape& shape,
                                               std::span<const std::byte> bytes,
                                               const std::shared_ptr<const MappedFile>& file) {
  check(type != ElementType::string, "strings cannot be stored as raw bytes");
  const int64_t count = element_count(shape);
  check(bytes.size() == stored_size(type, count), "{} of shape {} takes {} bytes, but there are {}", type,
        shape, stored_size(type, count), bytes.size());
  const bool packed = bit_width(type) < 8;
  if (packed && 8 % bit_width(type) == 0 && bytes.size() >= min_weight_bytes)
    return left_packed(type, shape, constant_from_stored(ElementType::u8, {std::ssize(bytes)}, bytes, file));
  const size_t swapped = swapped_size(type);
  const bool large_and_mapped = file && bytes.size() >= min_weight_bytes;
  if (large_and_mapped && !packed && swapped == 1 && type != ElementType::boolean) {
    return Constant::of(Tensor::view(type, shape, bytes.data(), file));
  }

  Tensor tensor(type, shape);
  const std::span elements(static_cast<uint8_t*>(tensor.data()), tensor.byte_size());
  if (packed) {
    unpack(elements.data(), count, bit_width(type), bytes.data());
  } else if (count) {
    std::memcpy(elements.data(), bytes.data(), bytes.size());
  }
  if (type == ElementType::boolean) {
    for (uint8_t& flag : elements) flag = flag != 0;
  }
  for (size_t i = 0; swapped > 1 && i < elements.size(); i += swapped) {
    std::ranges::reverse(elements.subspan(i, swapped));
  }
  if (large_and_mapped) file->release(bytes);
  return Constant::of(std::move(tensor));
}

void pack_elements(const Tensor& tensor, std::byte* packed) {
  const int bits = bit_width(tensor.type());
  unsigned pending = 0;
  int pending_bits = 0;
  for (const uint8_t element : std::span(static_cast<const uint8_t*>(tensor.data()), tensor.byte_size())) {
    pending |= unsigned{element} << pending_bits;
    pending_bits += bits;
    if (pending_bits < 8) continue;
    *packed++ = static_cast<std::byte>(pending);
    pending >>= 8;
    pending_bits -= 8;
  }
  if (pending_bits) *packed = static_cast<std::byte>(pending);
}

Tensor stored_form(const Tensor& tensor) {
  const size_t swapped = swapped_size(tensor.type());
  const bool packed = bit_width(tensor.type()) < 8;
  if (!packed && swapped == 1) return tensor;
  Tensor stored(ElementType::u8, {static_cast<int64_t>(stored_size(tensor.type(), tensor.size()))});
  const std::span bytes(static_cast<std::byte*>(stored.data()), stored.byte_size());
  if (packed) pack_elements(tensor, bytes.data());
  for (size_t i = 0; !packed && i < bytes.size(); i += swapped) {
    const auto* number = static_cast<const std::byte*>(tensor.data()) + i;
    std::reverse_copy(number, number + swapped, &bytes[i]);
  }
  return stored;
}

Tensor stored_form(const Constant& constant) {
  return constant.stored ? constant.stored->tensor.get() : stored_form(constant.tensor.get());
}

Tensor dense_from_sparse(const Shape& shape, const Tensor& values, const Tensor& indices) {
  const bool flat = indices.shape() == Shape{values.size()};
  check(flat || indices.shape() == Shape{values.size(), static_cast<int64_t>(shape.size())},
        "indices of shape {} cannot place {} values in the shape {}", indices.shape(), values.size(), shape);
  check(types::signed_integers.contains(indices.type()), "indices cannot be {}", indices.type());

  Tensor dense(values.type(), shape);
  const bool strings = dense.type() == ElementType::string;
  if (!strings) std::memset(dense.data(), 0, dense.byte_size());
  const Shape limits = flat ? Shape{dense.size()} : shape;
  const Tensor wide = converted(indices, ElementType::i64);
  const int64_t* index = wide.values<int64_t>().data();
  const size_t size = size_of(dense.type());
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t limit : limits) {
      check(*index >= 0 && *index < limit, "the index {} is outside [0, {}]", *index, limit - 1);
      position = position * limit + *index++;
    }
    std::memcpy(static_cast<std::byte*>(dense.data()) + position * size,
                static_cast<const std::byte*>(values.data()) + i * size, size);
  }
  return strings ? dense.clone() : dense;
}

Value sparse_from_dense(const Tensor& dense) {
  const size_t size = size_of(dense.type());
  const auto* elements = static_cast<const char*>(dense.data());
  const bool strings = dense.type() == ElementType::string;
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < dense.size(); ++i) {
    const std::string_view bytes(elements + static_cast<size_t>(i) * size, size);
    if (strings ? !dense.values<std::string_view>()[i].empty() : bytes.find_first_not_of('\0') != bytes.npos)
      positions.push_back(i);
  }
  Tensor values(dense.type(), {std::ssize(positions)});
  for (size_t i = 0; i < positions.size(); ++i)
    std::memcpy(static_cast<char*>(values.data()) + i * size, elements + positions[i] * size, size);
  return SparseTensor::coo(dense.shape(), strings ? values.clone() : values,
                           Tensor::of(values.shape(), positions));
}

}  // namespace lissom
