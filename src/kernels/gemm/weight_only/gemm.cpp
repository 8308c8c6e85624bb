#include "kernels/gemm/weight_only/gemm.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/gemm/float/microkernel.h"
#include "kernels/simd/dispatch.h"

namespace lissom {
namespace {

constexpr int64_t a_block_bytes = 384 << 10;
constexpr int64_t row_unit = 12;  // a multiple of every tile's height
constexpr int64_t shortest_block = 8 * row_unit, longest_block = 22 * row_unit;
constexpr int64_t slice_depth = 256;
/// Up to this many rows, decoding for each costs less than storing a decoded panel.
constexpr int64_t few_rows = 3;
/// The largest block whose sums of bytes fit in 32 bits, with room to spare.
constexpr int64_t largest_rounded_block = 1 << 14;

}  // namespace

int64_t packed_items_bytes(Isa isa, int64_t columns, int64_t length) {
  return checked_multiply(4 * round_up(columns, kernels<FewBitPanelKernels>(isa).panel_width), length);
}

void pack_items(Isa isa, void* packed, const void* source, int64_t columns, int64_t length) {
  const int64_t width = kernels<FewBitPanelKernels>(isa).panel_width;
  const auto* from = static_cast<const std::byte*>(source);
  auto* panel = static_cast<uint32_t*>(packed);
  for (int64_t rest = columns; rest > 0; rest -= width, panel += width * length) {
    if (rest < width) std::fill_n(panel, width * length, 0);
    for (int64_t j = 0; j < std::min(rest, width); ++j) {
      for (int64_t i = 0; i < length; ++i, from += 4) std::memcpy(panel + i * width + j, from, 4);
    }
  }
}

double WeightOnlyShape::flops() const {
  return 2.0 * static_cast<double>(rows * columns) * static_cast<double>(format.depth());
}

double WeightOnlyShape::nanoseconds() const {
  return flops() * (1 + 4.0 / static_cast<double>(rows)) / (may_round ? 300 : 100);
}

WeightOnlyGemm::WeightOnlyGemm(Isa isa, ByteDot dot, const WeightOnlyShape& shape, int threads)
    : isa_(isa),
      dot_(dot),
      kernels_(&kernels<FewBitPanelKernels>(isa)),
      shape_(shape),
      rounds_(shape.may_round && shape.format.block_size <= largest_rounded_block),
      panels_(ceil_div(shape.columns, kernels_->panel_width)) {
  const int64_t row_bytes = (rounds_ ? 1 : 4) * shape.format.depth() + 1;
  int64_t blocks = ceil_div(shape.rows, std::clamp(a_block_bytes / row_bytes, shortest_block, longest_block));
  if (panels_ < 2 * threads) blocks = round_up(blocks, threads);
  block_rows_ = std::min(shape.rows, round_up(ceil_div(shape.rows, blocks), row_unit));
  row_blocks_ = ceil_div(shape.rows, block_rows_);
  column_groups_ = threads > 1 ? std::min<int64_t>(panels_, 16 * threads) : 1;
}

bool WeightOnlyGemm::decodes() const { return !rounds_ && shape_.rows > few_rows; }

bool WeightOnlyGemm::splits_planes() const { return rounds_ && shape_.rows >= row_unit; }

int64_t WeightOnlyGemm::rounded_bytes() const {
  return rows_to_round() * (shape_.format.depth() + shape_.format.blocks * int64_t{sizeof(ActivationBlock)});
}

uint8_t* WeightOnlyGemm::codes_of(const WeightOnlyData& data, int64_t row) const {
  return reinterpret_cast<uint8_t*>(data.rounded) + row * shape_.format.depth();
}

ActivationBlock* WeightOnlyGemm::blocks_of(const WeightOnlyData& data, int64_t row) const {
  return reinterpret_cast<ActivationBlock*>(codes_of(data, shape_.rows)) + row * shape_.format.blocks;
}

void WeightOnlyGemm::round(const WeightOnlyData& data, int64_t begin, int64_t end) const {
  for (int64_t row = begin; row < end; ++row) {
    kernels_->round_row(codes_of(data, row), blocks_of(data, row), data.a + row * shape_.format.depth(),
                        shape_.format);
  }
}

int64_t WeightOnlyGemm::scratch_bytes() const {
  if (splits_planes()) return shape_.format.depth() * kernels_->panel_width;
  if (!decodes()) return 0;
  return round_up(
      4 * (slice_depth + block_rows_) * kernels_->panel_width + 2 * block_rows_ * int64_t{sizeof(Address)},
      64);
}

void WeightOnlyGemm::multiply_decoded(const FewBitPanelProduct& product, const float* a,
                                      std::byte* scratch) const {
  const int64_t width = kernels_->panel_width, depth = shape_.format.depth(), rows = product.rows;
  auto* const slice = reinterpret_cast<float*>(scratch);
  float* const sums = slice + slice_depth * width;
  auto* const table = reinterpret_cast<Address*>(sums + rows * width);
  for (int64_t row = 0; row < rows; ++row) {
    table[row] = reinterpret_cast<Address>(a + row * depth);
    table[rows + row] = reinterpret_cast<Address>(sums + row * width);
  }
  PanelProduct part{.rows = rows, .columns = width, .a = table, .panel = slice, .out = table + rows};
  do {
    part.depth = std::min(slice_depth, depth - part.first);
    kernels_->decode(slice, product, part.first, part.first + part.depth);
    kernels<PanelKernels>(isa_).multiply(part);
    part.resume = true;
  } while ((part.first += slice_depth) < depth);
  kernels_->write(product, sums, 0, rows);
}

void WeightOnlyGemm::run(const WeightOnlyData& data, int64_t task, std::byte* scratch) const {
  const WeightOnlyFormat& format = shape_.format;
  const int64_t group = task % column_groups_, row = task / column_groups_ * block_rows_;
  const int64_t end = (group + 1) * panels_ / column_groups_;
  for (int64_t panel = group * panels_ / column_groups_; panel < end; ++panel) {
    const int64_t column = panel * kernels_->panel_width;
    const FewBitPanelProduct product{
        .format = format,
        .panel = {data.b.codes + column * format.words(), data.b.scales + column * format.blocks,
                  data.b.zeros ? data.b.zeros + column * format.blocks : nullptr},
        .rows = std::min(block_rows_, shape_.rows - row),
        .columns = std::min<int64_t>(kernels_->panel_width, shape_.columns - column),
        .bias = data.bias ? data.bias + column : nullptr,
        .out = data.out + row * shape_.columns + column,
        .out_stride = shape_.columns};
    if (rounds_) {
      kernels_->multiply_rounded(product, codes_of(data, row), blocks_of(data, row), dot_,
                                 splits_planes() ? reinterpret_cast<uint32_t*>(scratch) : nullptr);
    } else if (decodes()) {
      multiply_decoded(product, data.a + row * format.depth(), scratch);
    } else {
      kernels_->multiply_floats(product, data.a + row * format.depth());
    }
  }
}

}  // namespace lissom
