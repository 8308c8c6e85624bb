// CropAndResize: samples each region on a grid whose corners are the region's own.

#include <cmath>

#include "base/text.h"
#include "ops/attention/heads.h"
#include "ops/image/interpolation.h"

namespace lissom {
namespace {

bool takes_nearest(const Node& node) {
  const std::string mode = lower_case(node.text("mode"));
  check(mode == "bilinear" || mode == "nearest", "mode is '{}', but must be bilinear or nearest", mode);
  return mode == "nearest";
}

/// One axis of a crop.
struct CropAxis {
  int64_t pixels, samples, stride;

  /// The two taps of a sample of a region from `ends[0]` to `ends[2]`. False if it is outside the image.
  /// Coordinates are rounded as in ONNX Runtime, since that decides about samples on an edge.
  bool find_taps(Sample* taps, const float* ends, int64_t sample, bool nearest) const {
    const auto last = static_cast<float>(pixels - 1);
    const float step = samples > 1 ? (ends[2] - ends[0]) * last / static_cast<float>(samples - 1) : 0;
    float x = samples == 1            ? 0.5f * (ends[0] + ends[2]) * last
              : sample == samples - 1 ? ends[2] * last
              : sample == 0           ? ends[0] * last
                                      : ends[0] * last + static_cast<float>(sample) * step;
    if (!(x >= 0 && x <= last)) return false;
    if (nearest) x = std::round(x);
    const int64_t below = std::min(static_cast<int64_t>(x), pixels - 1);
    const double share = x - static_cast<float>(below);
    taps[0] = {below * stride, 1 - share};
    taps[1] = {std::min(below + (share > 0), pixels - 1) * stride, share};
    return true;
  }
};

void infer_crop_and_resize(Inference& op) {
  takes_nearest(op.node);
  const Dim channels = dims_of_rank(op, 0, 4)[1], regions = dims_of_rank(op, 2, 1)[0];
  check_dims(op, 1, {regions, 4});
  check_dims(op, 3, {2});
  Dims dims{regions, channels, Dim::unknown(), Dim::unknown()};
  if (const std::optional<Shape> size = op.read_integers(3)) {
    for (const size_t axis : {0, 1}) {
      check((*size)[axis] > 0, "crop_size must be positive, not {}", *size);
      dims[2 + axis] = (*size)[axis];
    }
  }
  op.set_dims(0, std::move(dims));
}

void bind_crop_and_resize(Binding& op) {
  constexpr ElementType f32 = ElementType::f32;
  const Shape order = channels_last_order(4);
  const Operand x = op.converted(op.arranged(op.strided_input(0), order), f32),
                y = op.output_as(0, f32, order);
  const CropAxis down{x.shape[2], y.shape[2], x.strides[2]}, across{x.shape[3], y.shape[3], x.strides[3]};
  op.step([down, across, images = x.shape[0], channels = x.shape[1], image_stride = x.strides[0], x = x.ref,
           boxes = op.input_as(1, f32).ref, batches = op.input(2).ref, y = y.ref,
           rows = y.shape[0] * y.shape[2], nearest = takes_nearest(op.node),
           outside = op.node.real("extrapolation_value"),
           threads = op.threads_for(2 * static_cast<double>(y.size()))](Run& run) {
    const Blend blend = blend_kernel(ElementType::f32);
    run.parallel_for(threads, rows, [&](int64_t row, int) {
      const int64_t region = row / down.samples, batch = run.data<int32_t>(batches)[region];
      check(batch >= 0 && batch < images, "the batch index {} is outside the range [0, {}]", batch,
            images - 1);
      const float* const box = run.data<float>(boxes) + 4 * region;
      float* pixel = run.data<float>(y) + row * across.samples * channels;
      Sample lines[2], columns[2], taps[4];
      const bool meets_image = down.find_taps(lines, box, row % down.samples, nearest);
      for (int64_t j = 0; j < across.samples; ++j, pixel += channels) {
        if (!meets_image || !across.find_taps(columns, box + 1, j, nearest)) {
          std::fill_n(pixel, channels, outside);
          continue;
        }
        for (int i = 0; i < 4; ++i)
          taps[i] = {lines[i / 2].offset + columns[i % 2].offset,
                     lines[i / 2].weight * columns[i % 2].weight};
        blend(pixel, run.data<float>(x) + batch * image_stride, taps, 1, nearest ? 1 : 4, channels);
      }
    });
  });
}

}  // namespace

extern const Operator op_ms_CropAndResize = {
    .name = "CropAndResize",
    .domain = microsoft_domain,
    .inputs = "X:T1 rois:T1 batch_indices:T2 crop_size:T2",
    .outputs = "Y:T1",
    .types = "T1=float|float16|bfloat16 T2=int32",
    .attributes = "extrapolation_value:float=0 mode:string=bilinear",
    .infer = infer_crop_and_resize,
    .bind = bind_crop_and_resize,
    .traits = {.grows = true},
};

}  // namespace lissom
