#include "ops/product/filters.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "kernels/dispatch.h"
#include "kernels/strided_copy.h"
#include "kernels/winograd.h"
#include "ops/product/geometry.h"

namespace lissom {
namespace {

/// With fewer outputs for each input channel than this, repeating the channel beats a narrow product.
constexpr int64_t min_product_outputs = 8;

bool all_ones(std::span<const int64_t> numbers) {
  return std::ranges::count(numbers, 1) == std::ssize(numbers);
}

/// The pixels of one image. If they are not known, a guess from how networks trade pixels for channels.
int64_t likely_pixels(const Node& node, int64_t channels) {
  const std::optional<Dims>& dims = node.inputs[0]->facts.dims;
  const std::optional<Shape> sizes = dims && dims->size() == 4 ? to_numbers(dims->from(2)) : std::nullopt;
  return sizes ? element_count(*sizes) : (int64_t{1} << 23) / channels / channels;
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
  filters.depthwise_ =
      !transposed && groups > 1 && filters.inputs_ == 1 && filters.outputs_ < min_product_outputs;
  filters.kernel_ = weights.from(2);
  filters.taps_ = element_count(filters.kernel_);
  const std::span<const int64_t> strides = node.integers("strides"), dilations = node.integers("dilations");
  for (size_t axis = 0; axis < filters.kernel_.size(); ++axis) {
    const int64_t stride = axis < strides.size() ? strides[axis] : 1;
    const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
    if (stride < 1 || dilation < 1) return {};
    filters.periods_.push_back(transposed ? stride / std::gcd(stride, dilation) : 1);
  }
  const bool is_plain_3x3 = !transposed && groups == 1 && filters.kernel_ == Shape{3, 3} &&
                            all_ones(strides) && all_ones(dilations);
  filters.winograd_ = is_plain_3x3 && node.inputs[1]->constant &&
                      winograd_pays(filters.inputs_, filters.outputs_, likely_pixels(node, filters.inputs_));
  return filters;
}

int64_t Filters::matrix_size(int64_t taps) const { return packed_size(isa_, taps * inputs_, outputs_); }

int64_t Filters::size() const {
  if (winograd_) return winograd_packed_size(isa_, inputs_, outputs_);
  return checked_multiply(groups_, depthwise_ ? taps_ * outputs_ : matrix_size(taps_));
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
  if (winograd_) {
    pack_winograd(isa_, packed, weights, inputs_, outputs_);
  } else if (depthwise_) {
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
  const std::string layout = format_text("filters {} {} {} {} {} {}", name_of(isa_), winograd_,
                                         weights.shape(), groups_, transposed_, periods_);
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
