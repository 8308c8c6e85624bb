#include "ops/product/filters.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/features.h"
#include "kernels/dispatch.h"
#include "kernels/strided_copy.h"
#include "kernels/winograd_line.h"
#include "ops/product/geometry.h"

namespace lissom {
namespace {

/// With fewer outputs for each input channel than this, repeating the channel beats a narrow product.
constexpr int64_t min_product_outputs = 8;

bool all_ones(std::span<const int64_t> numbers) {
  return std::ranges::count(numbers, 1) == std::ssize(numbers);
}

/// The product of some spatial sizes of a convolution's input, if they are known at load.
std::optional<int64_t> known_pixels(const Node& node, size_t first_axis, size_t axes) {
  const std::optional<Dims>& dims = node.inputs[0]->facts.dims;
  if (!dims || dims->size() < 2 + first_axis + axes) return std::nullopt;
  const std::optional<Shape> sizes = to_numbers(dims->slice(2 + first_axis, 2 + first_axis + axes));
  return sizes ? std::optional(element_count(*sizes)) : std::nullopt;
}

}  // namespace

std::optional<Filters> Filters::of(const Node& node, const Shape& weights, bool transposed) {
  const int64_t groups = node.integer("group");
  if (weights.size() < 3 || weights.size() > 2 + max_grid_axes || element_count(weights) == 0) return {};
  if (groups < 1 || weights[0] % groups != 0) return {};
  Filters filters;
  filters.isa_ = active_isa();
  filters.transposed_ = transposed;
  filters.groups_ = groups;
  filters.inputs_ = transposed ? weights[0] / groups : weights[1];
  filters.outputs_ = transposed ? weights[1] : weights[0] / groups;
  filters.kernel_ = weights.from(2);
  filters.taps_ = element_count(filters.kernel_);
  const std::span<const int64_t> strides = node.integers("strides"), dilations = node.integers("dilations");
  for (size_t axis = 0; axis < filters.kernel_.size(); ++axis) {
    const int64_t stride = axis < strides.size() ? strides[axis] : 1;
    const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
    if (stride < 1 || dilation < 1) return {};
    filters.periods_.push_back(transposed ? stride / std::gcd(stride, dilation) : 1);
  }
  filters.method_ = filters.choose_method(node);
  return filters;
}

Filters::Method Filters::choose_method(const Node& node) const {
  using enum Method;
  if (transposed_) return direct;
  if (groups_ > 1) return inputs_ == 1 && outputs_ < min_product_outputs ? depthwise : direct;
  if (!node.inputs[1]->constant || !all_ones(node.integers("strides"))) return direct;
  const std::span<const int64_t> dilations = node.integers("dilations"), pads = node.integers("pads");

  if (kernel_ == Shape{3, 3} && all_ones(dilations) && if_linked<pack_winograd>()) {
    // Networks trade pixels for channels in about this ratio.
    const int64_t likely_pixels = (int64_t{1} << 23) / inputs_ / inputs_;
    return winograd_pays(inputs_, outputs_, known_pixels(node, 0, 2).value_or(likely_pixels)) ? winograd
                                                                                              : direct;
  }

  const size_t axis = line_axis(), across = 1 - axis;
  if (kernel_.size() > 2 || kernel_[axis] != taps_ || !if_linked<pack_winograd_line>()) return direct;
  if (kernel_.size() == 2 && pads.size() == 4 && (pads[across] != 0 || pads[across + 2] != 0)) return direct;
  // A line of unknown length may be a short chunk of a stream: risk that only on weights that stay in cache.
  constexpr int64_t cached_weights = 256 << 10, long_line = 4096, largest_dilation = 64;
  const int64_t length =
      known_pixels(node, axis, 1).value_or(inputs_ * outputs_ * taps_ <= cached_weights ? long_line : 1);
  const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
  const bool fills_tiles = dilation <= largest_dilation && length >= 16 * dilation;
  return fills_tiles && winograd_line_pays(inputs_, outputs_, taps_, length) ? winograd_line : direct;
}

int64_t Filters::matrix_size(int64_t taps) const { return packed_size(isa_, taps * inputs_, outputs_); }

int64_t Filters::size() const {
  if (method_ == Method::winograd) return linked<winograd_packed_size>()(isa_, inputs_, outputs_);
  if (method_ == Method::winograd_line)
    return linked<winograd_line_packed_size>()(isa_, inputs_, outputs_, taps_);
  return checked_multiply(groups_, method_ == Method::depthwise ? taps_ * outputs_ : matrix_size(taps_));
}

int64_t Filters::class_taps(size_t axis, int64_t first_tap) const {
  return ceil_div(kernel_[axis] - first_tap, periods_[axis]);
}

int64_t Filters::class_offset(const Shape& first_tap) const {
  // Classes lie in row-major order of their first taps.
  int64_t taps_before = 0, outer = 1, inner = taps_;
  for (size_t axis = 0; axis < kernel_.size(); ++axis) {
    inner /= kernel_[axis];
    for (int64_t earlier = 0; earlier < first_tap[axis]; ++earlier)
      taps_before += outer * class_taps(axis, earlier) * inner;
    outer *= class_taps(axis, first_tap[axis]);
  }
  return groups_ * matrix_size(taps_before);
}

void Filters::pack(float* packed, const void* weights) const {
  const auto* bytes = static_cast<const char*>(weights);
  if (method_ == Method::winograd) {
    linked<pack_winograd>()(isa_, packed, weights, inputs_, outputs_);
  } else if (method_ == Method::winograd_line) {
    linked<pack_winograd_line>()(isa_, packed, weights, inputs_, outputs_, taps_);
  } else if (method_ == Method::depthwise) {
    const int64_t channels = groups_ * outputs_;
    StridedCopy(sizeof(float), {channels, taps_}, {1, channels}, {taps_, 1}).run(packed, weights);
  } else if (!transposed_) {
    const int64_t filter = inputs_ * taps_;
    for (int64_t group = 0; group < groups_; ++group) {
      pack_matrix(isa_, packed + group * matrix_size(taps_),
                  {bytes + 4 * group * outputs_ * filter, 1, filter}, taps_, inputs_, outputs_);
    }
  } else {
    const Shape zeros(kernel_.size());
    Shape first_tap = zeros, classes;
    for (size_t axis = 0; axis < kernel_.size(); ++axis)
      classes.push_back(std::min(periods_[axis], kernel_[axis]));
    do {
      pack_class(packed + class_offset(first_tap), bytes, first_tap);
    } while (advance_index(first_tap, zeros, classes));
  }
}

void Filters::pack_class(float* packed, const char* weights, const Shape& first_tap) const {
  const PanelKernels& panels = kernels<PanelKernels>(isa_);
  const Shape zeros(kernel_.size());
  Shape index = zeros, counts;
  for (size_t axis = 0; axis < kernel_.size(); ++axis) counts.push_back(class_taps(axis, first_tap[axis]));
  for (int64_t group = 0; group < groups_; ++group) {
    for (int64_t column = 0; column < outputs_; column += panels.panel_width) {
      const int64_t columns = std::min<int64_t>(outputs_ - column, panels.panel_width);
      do {
        int64_t offset = group * inputs_ * outputs_ + column;
        for (size_t axis = 0; axis < kernel_.size(); ++axis)
          offset = offset * kernel_[axis] + first_tap[axis] + index[axis] * periods_[axis];
        panels.pack(packed, {weights + 4 * offset, outputs_ * taps_, taps_}, 1, inputs_, columns);
        packed += packed_size(isa_, inputs_, columns);
      } while (advance_index(index, zeros, counts));
    }
  }
}

std::shared_ptr<const void> Filters::prepare(Preparation& op) const {
  const Tensor& weights = *op.constant(1);
  const std::string layout =
      format_text("filters {} {} {} {} {} {}", name_of(isa_), static_cast<int>(method_), weights.shape(),
                  groups_, transposed_, periods_);
  return op.pack(1, layout, checked_multiply(size(), sizeof(float)), [&](void* packed) {
    const Tensor floats = weights.type() == ElementType::f32 ? weights : converted(weights, ElementType::f32);
    pack(static_cast<float*>(packed), floats.data());
  });
}

Weights Filters::bind(Binding& op) const {
  if (const float* prepared = op.prepared<float>()) return {prepared};
  const Ref weights = op.input_as(1, ElementType::f32).ref;
  const Ref packed = op.scratch(checked_multiply(size(), sizeof(float)));
  op.step([filters = *this, weights, packed](Run& run) {
    filters.pack(run.data<float>(packed), run.data(weights));
  });
  return {nullptr, packed};
}

}  // namespace lissom
