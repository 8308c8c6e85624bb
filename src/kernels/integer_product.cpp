#include "kernels/integer_product.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "kernels/dispatch.h"
#include "kernels/unary.h"

namespace lissom {
namespace {

constexpr int64_t quantized_block_bytes = 192 << 10;
constexpr int64_t integer_row_unit = 12;  // a multiple of every tile's height
constexpr int64_t longest_integer_block = 22 * integer_row_unit;

/// Whether a zero of B is not 0 once packed, so that the sums of A's rows matter.
bool needs_row_sums(const IntegerFinish& finish, int64_t begin, int64_t end) {
  const Spread<uint8_t>& zeros = finish.column_zeros;
  if (!zeros.data) return !finish.b_is_signed;
  const uint8_t* first = zeros.data + begin * zeros.stride;
  return *first != (finish.b_is_signed ? 0 : 128) ||
         (zeros.stride && std::memcmp(first, first + 1, static_cast<size_t>(end - begin - 1)) != 0);
}

bool contains(const Tap& tap, const GridVector& position) {
  for (size_t axis = 1; axis < position.size(); ++axis) {
    if (position[axis] < tap.begin[axis] || position[axis] >= tap.end[axis]) return false;
  }
  return true;
}

}  // namespace

int64_t packed_integer_bytes(Isa isa, int64_t depth, int64_t columns) {
  const IntegerPanelKernels& panels = kernels<IntegerPanelKernels>(isa);
  const int64_t quad_bytes = checked_multiply(round_up(depth, 4), panels.panel_width);
  return checked_multiply(ceil_div(columns, panels.panel_width),
                          panels.header_bytes + round_up(quad_bytes, 64));
}

void pack_integers(Isa isa, std::byte* packed, const ByteMatrix& source, int64_t depth, int64_t columns) {
  const IntegerPanelKernels& panels = kernels<IntegerPanelKernels>(isa);
  const int64_t panel_bytes = packed_integer_bytes(isa, depth, 1);
  for (int64_t column = 0; column < columns; column += panels.panel_width, packed += panel_bytes) {
    ByteMatrix part = source;
    if (depth > 0) part.data += column * source.column_stride;
    panels.pack(packed, part, depth, std::min<int64_t>(columns - column, panels.panel_width));
  }
}

double IntegerProductShape::operations() const {
  return 2.0 * static_cast<double>(repeats * rows() * columns) * static_cast<double>(terms());
}

double IntegerProductShape::nanoseconds() const {
  // Reading B costs as much as a dozen rows, and finishing a result as much as 32 terms.
  return static_cast<double>(repeats) * static_cast<double>(std::max<int64_t>(rows(), 12)) *
         static_cast<double>(round_up(columns, 64)) * static_cast<double>(terms() + 32) / 200;
}

IntegerProduct::IntegerProduct(Isa isa, ByteDot dot, IntegerProductShape shape, int threads)
    : isa_(isa),
      dot_(dot),
      kernels_(&kernels<IntegerPanelKernels>(isa)),
      shape_(std::move(shape)),
      row_bytes_(round_up(shape_.terms(), 4)),
      panel_bytes_(packed_integer_bytes(isa, shape_.terms(), 1)),
      panels_(ceil_div(shape_.columns, kernels_->panel_width)) {
  const int64_t rows = shape_.rows();
  const GridVector last = {0, shape_.grid[1] - 1, shape_.grid[2] - 1, shape_.grid[3] - 1};
  const Tap& tap = shape_.taps[0];
  has_plain_rows_ = shape_.taps.size() == 1 && shape_.depth == row_bytes_ && tap.offset == 0 &&
                    contains(tap, {}) && contains(tap, last);
  for (int64_t axis = 2, span = shape_.grid[3]; axis >= 0; span *= shape_.grid[axis--])
    has_plain_rows_ &= shape_.grid[axis] == 1 || shape_.a_steps[axis] == span * shape_.a_steps[3];

  int64_t blocks = ceil_div(rows, std::clamp(quantized_block_bytes / (row_bytes_ + 1), 2 * integer_row_unit,
                                             longest_integer_block));
  if (threads > 1 && shape_.repeats < 4 * threads) {
    // Threads that divide the rows all read the whole of B, and those that divide the columns all read A.
    if (shape_.columns > rows)
      column_groups_ = std::min<int64_t>(panels_, (has_plain_rows_ ? 4 : 1) * threads);
    if (column_groups_ < threads) blocks = round_up(blocks, threads);
  }
  block_rows_ = std::min(rows, round_up(ceil_div(rows, blocks), integer_row_unit));
  row_blocks_ = ceil_div(rows, block_rows_);
}

int64_t IntegerProduct::scratch_bytes() const {
  return round_up(block_rows_ * (int64_t{sizeof(RowTerms)} + row_bytes_), 64);
}

void IntegerProduct::describe_rows(RowTerms* terms, const IntegerProductData& data, int64_t first,
                                   int64_t rows) const {
  const Spread<uint8_t> zeros = data.row_zeros;
  const uint32_t flip = data.a_is_signed ? 128 : 0;
  for (int64_t row = 0; row < rows; ++row) {
    terms[row] = {.zero = (zeros.data ? zeros.data[(first + row) * zeros.stride] : 0) ^ flip,
                  .scale = data.row_scales.stride ? data.row_scales.data[first + row] : 1};
  }
}

void IntegerProduct::gather_rows(uint8_t* target, const uint8_t* a, bool is_signed, const RowTerms* terms,
                                 int64_t first, int64_t rows) const {
  const int64_t depth = shape_.depth;
  GridVector position = GridRange(shape_.grid, first, rows).start();
  uint8_t* next = target;
  for (int64_t row = 0; row < rows && depth > 0; ++row) {
    const int64_t offset = offset_at(position, shape_.a_steps);
    const int zero = static_cast<int>(terms[row].zero) ^ (is_signed ? 128 : 0);
    for (auto tap = shape_.taps.begin(); tap != shape_.taps.end();) {
      if (!contains(*tap, position)) {
        next = std::fill_n(next, depth, zero);
        ++tap;
        continue;
      }
      // Taps that are neighbours in memory make one copy.
      const int64_t start = tap->offset;
      int64_t length = depth;
      while (++tap != shape_.taps.end() && tap->offset == start + length && contains(*tap, position))
        length += depth;
      next = std::copy_n(a + (offset + start), length, next);
    }
    next = std::fill_n(next, row_bytes_ - shape_.terms(), 0);
    for (int axis = 3; ++position[axis] == shape_.grid[axis] && axis > 0; --axis) position[axis] = 0;
  }
  if (is_signed) kernels_->make_unsigned(target, rows * row_bytes_);
}

void IntegerProduct::run(const IntegerProductData& data, int64_t task, std::byte* scratch) const {
  const int64_t group = task % column_groups_, block = task / column_groups_;
  const int64_t repeat = block / row_blocks_, first = block % row_blocks_ * block_rows_;
  const int64_t rows = std::min(block_rows_, shape_.rows() - first);
  const int64_t width = kernels_->panel_width, terms = shape_.terms();
  const int64_t begin = group * panels_ / column_groups_ * width;
  const int64_t end = std::min(shape_.columns, (group + 1) * panels_ / column_groups_ * width);

  IntegerFinish finish = data.finish;
  const int64_t skipped = repeat * shape_.columns;
  finish.column_zeros.data += skipped * finish.column_zeros.stride;
  finish.column_scales.data += skipped * finish.column_scales.stride;
  if (finish.integer_bias) finish.integer_bias += skipped;
  if (finish.bias) finish.bias += skipped;
  if (data.row_scales.data && !data.row_scales.stride) finish.factor *= *data.row_scales.data;

  auto* row_terms = reinterpret_cast<RowTerms*>(scratch);
  describe_rows(row_terms, data, repeat * shape_.rows() + first, rows);
  auto* copy = reinterpret_cast<uint8_t*>(row_terms + rows);
  const int64_t out_offset = repeat * shape_.out_repeat + first * shape_.out_stride;
  IntegerPanelProduct product{
      .rows = rows,
      .quads = row_bytes_ / 4,
      .a = copy,
      .a_stride = row_bytes_,
      .row_terms = row_terms,
      .panel = data.b + ((shape_.repeats_b ? repeat * panels_ : 0) + begin / width) * panel_bytes_,
      .finish = &finish,
      .out = static_cast<std::byte*>(data.out) + out_offset * static_cast<int64_t>(size_of(finish.type)),
      .residual = data.residual ? data.residual + out_offset : nullptr,
      .out_stride = shape_.out_stride};
  if (terms > 0) {
    const uint8_t* a = data.a + repeat * shape_.a_repeat;
    if (has_plain_rows_ && !data.a_is_signed) {
      product.a_stride = shape_.a_steps[3];
      product.a = a + first * product.a_stride;
    } else {
      gather_rows(copy, a, data.a_is_signed, row_terms, first, rows);
    }
  }
  if (needs_row_sums(finish, begin, end)) {
    for (int64_t row = 0; row < rows; ++row) {
      row_terms[row].centred_sum = kernels_->sum_bytes(product.a + row * product.a_stride, terms) -
                                   static_cast<uint32_t>(terms) * row_terms[row].zero;
    }
  }

  for (product.column = begin; product.column < end; product.column += width, product.panel += panel_bytes_) {
    product.columns = std::min(width, end - product.column);
    kernels_->multiply(product, dot_);
    if (data.activation.function == Unary::identity) continue;
    float* tile = static_cast<float*>(product.out) + product.column;
    kernels<UnaryKernels>(isa_).apply(data.activation, tile, shape_.out_stride, tile, shape_.out_stride, rows,
                                      product.columns);
  }
}

}  // namespace lissom
