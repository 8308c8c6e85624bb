#include "ops/image/interpolation.h"

#include "ops/core/attributes/choice.h"

namespace lissom {

Interpolation interpolation_of(const Node& node) {
  const int index = choice_index(node, "mode", "nearest linear cubic bilinear bicubic");
  return static_cast<Interpolation>(index > 2 ? index - 2 : index);
}

ElementType blended_type(ElementType type) {
  using enum ElementType;
  if (type == f32 || type == complex64 || type == complex128) return type;
  return size_of(type) <= 2 ? f32 : f64;
}

PixelBlender::PixelBlender(ElementType type, int64_t elements) {
  using enum ElementType;
  const ElementType real = type == f32 || type == complex64 ? f32 : f64;
  blend = blend_kernel(real);
  bytes = elements * static_cast<int64_t>(size_of(type));
  width = bytes / static_cast<int64_t>(size_of(real));
}

void TapProduct::add_axis(std::span<const Sample> along, int64_t size) {
  const size_t count = taps_.size();
  if (along.empty()) return taps_.clear();
  taps_.resize(count * along.size());
  for (size_t i = count; i-- > 0;) {
    const Sample outer = taps_[i];
    for (size_t j = 0; j < along.size(); ++j) {
      taps_[i * along.size() + j] = {outer.offset * size + along[j].offset, outer.weight * along[j].weight};
    }
  }
}

std::span<const Sample> TapProduct::finish(int64_t pixel_stride) {
  for (Sample& tap : taps_) tap.offset *= pixel_stride;
  return taps_;
}

}  // namespace lissom
