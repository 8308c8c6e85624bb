// From tensors as model files store them to Constants.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "graph/node.h"

namespace lissom {

inline constexpr size_t max_stored_rank = 64;
/// What a model's sparse tensors may take once dense: their size in the file does not bound that.
inline constexpr uint64_t max_dense_bytes = uint64_t{1} << 30;

/// The bytes that `count` elements take in a file, where types narrower than a byte are packed.
uint64_t stored_size(ElementType type, int64_t count);

/// Reads little-endian, packed elements, of which `bytes` must hold exactly as many as the shape.
/// If they lie in `file`, are large and need no decoding, they stay there, untouched. Many 2- or 4-bit
/// elements stay packed (Constant::stored).
std::shared_ptr<Constant> constant_from_stored(ElementType type, const Shape& shape,
                                               std::span<const std::byte> bytes,
                                               const std::shared_ptr<const MappedFile>& file);

/// Packs a tensor whose type is narrower than a byte into stored_size() bytes.
void pack_elements(const Tensor& tensor, std::byte* packed);

/// A tensor whose memory is the stored form of the numbers: the same one, where that needs no change.
Tensor stored_form(const Tensor& tensor);
Tensor stored_form(const Constant& constant);

/// Zeros, but for `values` at `indices`, which are flat positions [n] or coordinates [n, rank].
Tensor dense_from_sparse(const Shape& shape, const Tensor& values, const Tensor& indices);
/// The elements that are not zero or empty, with their flat positions.
Value sparse_from_dense(const Tensor& dense);

}  // namespace lissom
