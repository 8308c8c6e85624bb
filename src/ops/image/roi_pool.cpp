// RoiAlign and MaxRoiPool: each region of interest is cut into a grid of bins, and each bin gives a pixel.
#include <cmath>
#include <limits>

#include "ops/core/attributes/choice.h"
#include "ops/core/work_meter.h"
#include "ops/image/interpolation.h"

namespace lissom {
namespace {

constexpr int64_t max_sampling_ratio = 1024;

void set_pooled_dims(Inference& op, Dim regions, int64_t numbers_each, int64_t height, int64_t width) {
  check(op.rank(0) == 4, "the input must have rank 4, not {}", op.rank(0));
  const Dims rois{regions, numbers_each};
  check(may_equal(op.dims(1), rois), "the regions must have the shape {}, not {}", rois, op.dims(1));
  check(height > 0 && width > 0, "the output's size {} by {} must be positive", height, width);
  op.set_dims(0, {op.dims(1)[0], op.dims(0)[1], height, width});
}

/// A channels-last input and output, and the regions as doubles.
struct Pooling {
  Pooling(Binding& op, ElementType type)
      : image(op.converted(op.arranged(op.strided_input(0), channels_last_order(4)), type)),
        regions(op.input_as(1, ElementType::f64).ref),
        output(op.output_as(0, type, channels_last_order(4))),
        scale(op.node.real("spatial_scale")),
        threads(op.threads_for(4 * static_cast<double>(output.size()))) {}

  Operand image_at(int64_t index) const {
    check(index >= 0 && index < image.shape[0], "the batch index {} is outside the range [0, {}]", index,
          image.shape[0] - 1);
    return image.selected(0, index);
  }

  Operand image;
  Ref regions;
  Operand output;
  double scale;
  int threads;
};

struct Alignment {
  Alignment(const Node& node, ElementType type)
      : averages(choice_index(node, "mode", "avg max") == 0),
        half_pixel(node.has("coordinate_transformation_mode") &&
                   choice_index(node, "coordinate_transformation_mode", "half_pixel output_half_pixel") == 0),
        sampling_ratio(node.integer("sampling_ratio")),
        single_precision(type != ElementType::f64) {
    check(sampling_ratio <= max_sampling_ratio, "sampling_ratio is {}, and the limit is {}", sampling_ratio,
          max_sampling_ratio);
  }

  /// The taps of all samples in one of the `bins` between two coordinates on an axis of `size`.
  void bin_taps(std::vector<Sample>& taps, double start, double end, int64_t bin, int64_t bins,
                int64_t size) const;
  double samples_in_bin(double start, double end, int64_t bins) const;

  // In the regions' own precision, where a bin of a whole number of pixels may come out just above it, and a
  // sample on the image's edge may fall to either side.
  double rounded(double x) const {
    return single_precision ? double{static_cast<float>(limited(x, -0x1p100, 0x1p100))} : x;
  }
  double rounded_corner(double x) const { return rounded(rounded(x) - (half_pixel ? 0.5 : 0)); }
  double rounded_bin_length(double start, double end, int64_t bins) const {
    const double length = rounded(rounded_corner(end) - rounded_corner(start));
    return rounded((half_pixel ? length : std::max(length, 1.0)) / static_cast<double>(bins));
  }

  bool averages;
  bool half_pixel;
  int64_t sampling_ratio;
  bool single_precision;
};

double Alignment::samples_in_bin(double start, double end, int64_t bins) const {
  if (sampling_ratio > 0) return static_cast<double>(sampling_ratio);
  return std::ceil(limited(rounded_bin_length(start, end, bins), 0, 0x1p50));
}

void Alignment::bin_taps(std::vector<Sample>& taps, double start, double end, int64_t bin, int64_t bins,
                         int64_t size) const {
  taps.clear();
  const double length = (half_pixel ? end - start : std::max(end - start, 1.0)) / static_cast<double>(bins);
  const double origin = start - (half_pixel ? 0.5 : 0) + static_cast<double>(bin) * length;
  const auto extent = static_cast<double>(size);
  const double samples = samples_in_bin(start, end, bins);
  if (size == 0 || samples == 0) return;
  // A region may be far larger than the image. Its samples are then over half a pixel apart.
  const double spacing = length / samples;
  const double skipped =
      sampling_ratio > 0 ? 0 : std::floor(limited((-2 - origin) / spacing - 1, 0, samples));
  const double visited = sampling_ratio > 0 ? samples : std::min(samples - skipped, 2 * extent + 12);
  const double weight = averages ? 1 / samples : 1;
  const auto add = [&](int64_t position, double share) {
    for (size_t i = taps.size(); averages && i > 0 && i + 2 > taps.size(); --i) {
      if (taps[i - 1].offset != position) continue;
      taps[i - 1].weight += share * weight;
      return;
    }
    taps.push_back({position, share * weight});
  };
  double inside = 0;
  for (int64_t i = 0; i < static_cast<int64_t>(visited); ++i) {
    const double place = skipped + static_cast<double>(i) + 0.5;
    double x = origin + place * spacing;
    if (std::abs(x + 1) < 1e-4 || std::abs(x - extent) < 1e-4) {
      const double step = rounded_bin_length(start, end, bins);
      x = rounded(rounded(rounded_corner(start) + rounded(static_cast<double>(bin) * step)) +
                  rounded(rounded(place * step) / samples));
    }
    if (!(x >= -1 && x <= extent)) continue;
    const double clamped = limited(x, 0, extent - 1), below = std::floor(clamped);
    add(static_cast<int64_t>(below), 1 - (clamped - below));
    add(std::min(static_cast<int64_t>(below) + 1, size - 1), clamped - below);
    ++inside;
  }
  if (!averages && inside < samples) add(0, 0);  // a sample outside the image is zero
}

/// Of the weighted pixels, not of the interpolated samples, as ONNX's own cases have it. Zero without taps.
void take_largest(double* pixel, const double* image, std::span<const Sample> taps, int64_t channels) {
  std::fill_n(pixel, channels, taps.empty() ? 0 : -std::numeric_limits<double>::infinity());
  for (const Sample& tap : taps) {
    for (int64_t c = 0; c < channels; ++c) pixel[c] = std::max(pixel[c], tap.weight * image[tap.offset + c]);
  }
}

void infer_roi_align(Inference& op) {
  static_cast<void>(Alignment(op.node, op.type(0)));
  check(op.rank(2) == 1, "the batch indices must have rank 1, not {}", op.rank(2));
  set_pooled_dims(op, op.dims(2)[0], 4, op.node.integer("output_height"), op.node.integer("output_width"));
}

void bind_roi_align(Binding& op) {
  const Alignment alignment(op.node, op.type(0));
  const Ref batches = op.input(2).ref;
  const Pooling pooling(op, alignment.averages ? blended_type(op.type(0)) : ElementType::f64);
  op.step([pooling, alignment, batches](Run& run) {
    const Shape &in = pooling.image.shape, &out = pooling.output.shape;
    const PixelBlender blender(pooling.image.type, in[1]);
    run.parallel_for(pooling.threads, out[0], [&](int64_t region, int) {
      const std::byte* const image = run.data(pooling.image_at(run.data<int64_t>(batches)[region]));
      const double* const box = run.data<double>(pooling.regions) + 4 * region;
      std::byte* pixel = run.data(pooling.output.selected(0, region));
      std::vector<Sample> rows, columns;
      TapProduct product;
      WorkMeter meter(run);
      for (int64_t i = 0; i < out[2]; ++i) {
        alignment.bin_taps(rows, box[1] * pooling.scale, box[3] * pooling.scale, i, out[2], in[2]);
        for (int64_t j = 0; j < out[3]; ++j, pixel += blender.bytes) {
          alignment.bin_taps(columns, box[0] * pooling.scale, box[2] * pooling.scale, j, out[3], in[3]);
          meter.add((std::ssize(rows) + 1) * (std::ssize(columns) + 1) * (in[1] / 8 + 1));
          product.start();
          product.add_axis(rows, in[2]);
          product.add_axis(columns, in[3]);
          const std::span<const Sample> taps = product.finish(in[1]);
          alignment.averages ? blender(pixel, image, taps)
                             : take_largest(reinterpret_cast<double*>(pixel),
                                            reinterpret_cast<const double*>(image), taps, in[1]);
        }
      }
    });
  });
}

void infer_max_roi_pool(Inference& op) {
  const std::span<const int64_t> size = op.node.integers("pooled_shape");
  check(size.size() == 2, "pooled_shape {} must have two numbers", size);
  set_pooled_dims(op, Dim::unknown(), 5, size[0], size[1]);
}

/// The whole pixels that one of the `bins` touches, between two coordinates that are rounded first.
void whole_pixels(std::vector<Sample>& taps, double start, double end, int64_t bin, int64_t bins,
                  int64_t size) {
  const double first = std::round(start), length = std::max(std::round(end) - first + 1, 1.0);
  const auto bound = [&](int64_t index) {
    return length * static_cast<double>(index) / static_cast<double>(bins);
  };
  const auto inside = [&](double x) {
    return static_cast<int64_t>(limited(x, 0, static_cast<double>(size)));
  };
  taps.clear();
  for (int64_t i = inside(first + std::floor(bound(bin))); i < inside(first + std::ceil(bound(bin + 1)));
       ++i) {
    taps.push_back({i, 1});
  }
}

void bind_max_roi_pool(Binding& op) {
  op.step([pooling = Pooling(op, ElementType::f64)](Run& run) {
    const Shape &in = pooling.image.shape, &out = pooling.output.shape;
    run.parallel_for(pooling.threads, out[0], [&](int64_t region, int) {
      const double* const box = run.data<double>(pooling.regions) + 5 * region;
      const double* const image =
          run.data<double>(pooling.image_at(static_cast<int64_t>(limited(box[0], -0x1p62, 0x1p62))));
      double* pixel = run.data<double>(pooling.output.selected(0, region));
      std::vector<Sample> rows, columns;
      TapProduct product;
      WorkMeter meter(run);
      for (int64_t i = 0; i < out[2]; ++i) {
        whole_pixels(rows, box[2] * pooling.scale, box[4] * pooling.scale, i, out[2], in[2]);
        for (int64_t j = 0; j < out[3]; ++j, pixel += in[1]) {
          whole_pixels(columns, box[1] * pooling.scale, box[3] * pooling.scale, j, out[3], in[3]);
          meter.add((std::ssize(rows) + 1) * (std::ssize(columns) + 1) * (in[1] / 8 + 1));
          product.start();
          product.add_axis(rows, in[2]);
          product.add_axis(columns, in[3]);
          take_largest(pixel, image, product.finish(in[1]), in[1]);
        }
      }
    });
  });
}

}  // namespace

extern const Operator op_RoiAlign = {
    .name = "RoiAlign",
    .versions = "10 16 22",
    .inputs = "X:T1 rois:T1 batch_indices:T2",
    .outputs = "Y:T1",
    .types = "T1=floats T2=int64",
    .attributes =
        "mode:string=avg output_height:int=1 output_width:int=1 sampling_ratio:int=0 spatial_scale:float=1 "
        "coordinate_transformation_mode:string=half_pixel@16..",
    .infer = infer_roi_align,
    .bind = bind_roi_align,
};

extern const Operator op_MaxRoiPool = {
    .name = "MaxRoiPool",
    .versions = "1 22",
    .inputs = "X:T rois:T",
    .outputs = "Y:T",
    .types = "T=floats",
    .attributes = "pooled_shape:ints spatial_scale:float=1",
    .infer = infer_max_roi_pool,
    .bind = bind_max_roi_pool,
};

}  // namespace lissom
