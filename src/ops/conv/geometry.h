// The windows of convolution and pooling, from a node's attributes.
#pragma once

#include <span>

#include "ops/core/binding.h"
#include "ops/core/locality.h"

namespace lissom {

enum class WindowUse { convolution, transposed_convolution, pooling };

/// Whether an average also divides by the taps that hang over the end of the padding. `window_of` then
/// lengthens the padding to hold them.
bool counts_overhang(const Node& pool, int64_t dilation = 1);

/// Checks the attributes against the image and the kernel's sizes, and gives the output's shape.
Dims windowed_dims(const Node& node, WindowUse use, const Dims& image, Dim channels,
                   std::span<const Dim> kernel);

/// For a node whose shape rule has passed.
Window window_of(const Node& node, WindowUse use, const Shape& image, std::span<const int64_t> kernel);

/// In the order of the attribute `pads`.
Shape pads_of(const Window& window);

/// The most spatial axes that the vector kernels take.
inline constexpr size_t max_grid_axes = 3;

/// A window as the vector kernels see it, without the axes along which nothing happens.
class GridAxes {
 public:
  explicit GridAxes(const Window& window);

  GridWindow select(const Window& window) const;
  /// The strides of an image's batch and spatial axes.
  GridVector strides(const Operand& image) const;
  /// The spatial axis that is the grid's last.
  size_t line_axis() const { return kept_.back(); }

 private:
  SmallVector<size_t, max_grid_axes> kept_;
};

/// Steps an index through the box from `begin` up to `end` in row-major order. False after the last.
bool advance_index(Shape& index, const Shape& begin, const Shape& end);

}  // namespace lissom
