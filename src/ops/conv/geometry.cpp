#include "ops/conv/geometry.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/core/attributes/choice.h"

namespace lissom {
namespace {

enum class Padding { given, valid, same_upper, same_lower };

bool is_in_ceil_mode(const Node& node) { return node.has("ceil_mode") && node.integer("ceil_mode") == 1; }

/// The attributes that shape a window, checked and with their defaults.
class WindowAttributes {
 public:
  WindowAttributes(const Node& node, WindowUse use, size_t rank)
      : node_(node),
        use_(use),
        rank_(rank),
        padding_(node.text("auto_pad").empty()
                     ? Padding::given
                     : choice<Padding>(node, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")),
        strides_(read("strides", rank, 1)),
        dilations_(read("dilations", rank, 1)),
        pads_(padding_ == Padding::given ? read("pads", 2 * rank, -INT32_MAX) : Shape(2 * rank)),
        output_padding_(read("output_padding", rank, 0)),
        output_shape_(node.integers("output_shape")) {
    // Some exporters also list the batch and the channels.
    if (output_shape_.size() == rank + 2) output_shape_ = output_shape_.subspan(2);
    check(output_shape_.empty() || output_shape_.size() == rank, "output_shape must have {} values, not {}",
          rank, output_shape_.size());
  }

  Dim output(size_t axis, Dim input, Dim kernel) const {
    check(may_be_at_most(1, kernel), "the kernel must have a positive size, not {}", kernel);
    const Dim extent = (kernel - 1) * dilations_[axis] + 1;
    return use_ == WindowUse::transposed_convolution ? spread(axis, input, extent)
                                                     : positions(axis, input, extent);
  }

  WindowAxis along(size_t axis, int64_t input, int64_t kernel) const {
    WindowAxis result{input,
                      output(axis, input, kernel).value(),
                      kernel,
                      strides_[axis],
                      dilations_[axis],
                      pads_[axis],
                      pads_[rank_ + axis]};
    const Dim extent = Dim(kernel - 1) * result.dilation + 1;
    if (use_ == WindowUse::transposed_convolution) {
      const Dim excess = Dim(input - 1) * result.stride + extent + output_padding_[axis] - result.output;
      if (is_same() || !output_shape_.empty()) share_padding(result, std::max<int64_t>(excess.value(), 0));
      return result;
    }
    const int64_t excess = (Dim(result.output - 1) * result.stride + extent - input).value();
    if (is_same()) share_padding(result, excess);
    if (counts_overhang(node_, result.dilation))
      result.pad_end = std::max(result.pad_end, excess - result.pad_begin);
    return result;
  }

 private:
  /// The default is `least`, or 0 if that is negative.
  Shape read(const char* name, size_t count, int64_t least) const {
    const std::span<const int64_t> values = node_.integers(name);
    if (values.empty()) return Shape(count, std::max<int64_t>(least, 0));
    check(values.size() == count, "{} must have {} values, not {}", name, count, values.size());
    for (const int64_t value : values)
      check(value >= least, "{} must be at least {}, not {}", name, least, value);
    return values;
  }

  bool is_same() const { return padding_ == Padding::same_upper || padding_ == Padding::same_lower; }
  Dim both_pads(size_t axis) const { return Dim(pads_[axis]) + pads_[rank_ + axis]; }

  /// A stride beyond the window makes the total negative. ONNX Runtime then crops the input at both ends,
  /// and in a convolution counts one element less for that.
  void share_padding(WindowAxis& axis, int64_t total) const {
    const int64_t shared = total + (total < 0 && use_ == WindowUse::convolution);
    axis.pad_begin = (shared + (padding_ != Padding::same_upper)) / 2;
    axis.pad_end = total - axis.pad_begin;
  }

  Dim positions(size_t axis, Dim input, Dim extent) const {
    const Dim stride = strides_[axis];
    if (is_same()) return (input + (stride - 1)) / stride;
    const bool rounds_up = is_in_ceil_mode(node_);
    const Dim reach = input + (both_pads(axis) - extent + stride + (rounds_up ? stride - 1 : 0));
    // Pooling gives an empty result where the window only just fails to fit.
    check(may_be_at_most(use_ == WindowUse::pooling ? Dim(1) - stride : stride, reach),
          "a window of size {} does not fit axis {} of the input, whose padded size is {}", extent, axis + 2,
          input + both_pads(axis));
    // A pool's division rounds towards zero, as in ONNX's shape inference, so a window that is larger than
    // its input by less than a stride still has one position.
    const bool may_overhang = stride != 1 && !may_be_at_most(extent, both_pads(axis) + 1);
    if (!rounds_up && use_ == WindowUse::pooling && may_overhang)
      return (input + (both_pads(axis) - extent)) / stride + 1;
    if (!rounds_up) return reach / stride;
    // The last window is dropped if it would start in the padding at the end.
    const Dim starts = (input + (stride - 1 + pads_[axis])) / stride;
    return max(min(reach / stride, starts), reach / stride - 1);
  }

  Dim spread(size_t axis, Dim input, Dim extent) const {
    const int64_t stride = strides_[axis];
    check(output_padding_[axis] < std::max(stride, dilations_[axis]),
          "output_padding must be less than the stride or the dilation, not {}", output_padding_[axis]);
    // SAME only ever crops: it adds nothing after a last window that is shorter than the stride.
    const Dim tail = extent - stride + output_padding_[axis] - both_pads(axis);
    const Dim size =
        !output_shape_.empty() ? output_shape_[axis] : input * stride + (is_same() ? min(tail, 0) : tail);
    check(may_be_at_most(0, size), "axis {} of the output would have size {}", axis + 2, size);
    return size;
  }

  const Node& node_;
  WindowUse use_;
  size_t rank_;
  Padding padding_;
  Shape strides_, dilations_, pads_, output_padding_;
  std::span<const int64_t> output_shape_;
};

}  // namespace

bool counts_overhang(const Node& pool, int64_t dilation) {
  if (!pool.has("count_include_pad") || pool.integer("count_include_pad") == 0) return false;
  if (!pool.domain.empty()) return true;  // the quantised and the blocked pool
  // As in ONNX Runtime, but that ONNX's own cases count the overhang of a dilated window.
  return is_in_ceil_mode(pool) ? dilation > 1 : pool.opset < 19;
}

Dims windowed_dims(const Node& node, WindowUse use, const Dims& image, Dim channels,
                   std::span<const Dim> kernel) {
  check(kernel.size() + 2 == image.size(), "a kernel of shape {} needs an input of rank {}, not {}", kernel,
        kernel.size() + 2, image.size());
  const WindowAttributes attributes(node, use, kernel.size());
  Dims result{image[0], channels};
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    result.push_back(attributes.output(axis, image[axis + 2], kernel[axis]));
  return result;
}

Window window_of(const Node& node, WindowUse use, const Shape& image, std::span<const int64_t> kernel) {
  const WindowAttributes attributes(node, use, kernel.size());
  Window window;
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    window.push_back(attributes.along(axis, image[axis + 2], kernel[axis]));
  return window;
}

Shape pads_of(const Window& window) {
  Shape pads;
  for (const WindowAxis& axis : window) pads.push_back(axis.pad_begin);
  for (const WindowAxis& axis : window) pads.push_back(axis.pad_end);
  return pads;
}

GridAxes::GridAxes(const Window& window) {
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const WindowAxis& along = window[axis];
    if (along.input != 1 || along.output != 1 || along.kernel != 1 || along.pad_begin != 0)
      kept_.push_back(axis);
  }
  if (kept_.empty()) kept_.push_back(0);
}

GridWindow GridAxes::select(const Window& window) const {
  GridWindow result;
  for (size_t i = 0; i < kept_.size(); ++i) result[result.size() - kept_.size() + i] = window[kept_[i]];
  return result;
}

GridVector GridAxes::strides(const Operand& image) const {
  const auto stride = [&](size_t axis) { return image.shape[axis] > 1 ? image.strides[axis] : 0; };
  GridVector result = {stride(0)};
  for (size_t i = 0; i < kept_.size(); ++i) result[result.size() - kept_.size() + i] = stride(kept_[i] + 2);
  return result;
}

bool advance_index(Shape& index, const Shape& begin, const Shape& end) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < end[axis]) return true;
    index[axis] = begin[axis];
  }
  return false;
}

}  // namespace lissom
