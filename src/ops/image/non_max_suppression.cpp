#include <algorithm>
#include <limits>

#include "ops/core/binding.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

struct Box {
  Box(const float* numbers, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis], b = numbers[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
    area = (high[0] - low[0]) * (high[1] - low[1]);
  }

  /// Whether the intersection over the union exceeds the threshold.
  bool overlaps(const Box& other, float threshold) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const float side = std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]);
      if (side <= 0) return false;
      shared *= side;
    }
    return shared / (area + other.area - shared) > threshold;
  }

  float low[2];
  float high[2];
  float area;
};

struct Limits {
  int64_t count;
  float overlap;
  std::optional<float> score;
};

/// From `first` on, or else `count`. A detector's scores are nearly all below the threshold.
int64_t first_above(const float* scores, int64_t first, int64_t count, float threshold) {
  for (; first + 4 <= count; first += 4) {
    const float* four = scores + first;
    if (four[0] > threshold || four[1] > threshold || four[2] > threshold || four[3] > threshold) break;
  }
  while (first < count && !(scores[first] > threshold)) ++first;
  return first;
}

/// The boxes that stay for one class, from the best score down.
std::vector<int64_t> select(const float* boxes, std::span<const float> scores, bool centred,
                            const Limits& limits, WorkMeter& meter) {
  // The index is negated so that the first of equal scores is the greatest. A NaN comes last.
  std::vector<std::pair<float, int64_t>> heap;
  for (int64_t i = 0, count = std::ssize(scores); i < count; ++i) {
    if (limits.score) i = first_above(scores.data(), i, count, *limits.score);
    if (i == count) break;
    heap.emplace_back(std::max(-std::numeric_limits<float>::infinity(), scores[i]), -i);
  }
  meter.add(std::ssize(scores));
  std::ranges::make_heap(heap);
  std::vector<int64_t> indices;
  std::vector<Box> kept;
  for (; !heap.empty() && std::ssize(kept) < limits.count; heap.pop_back()) {
    meter.add(std::ssize(kept) + 32);
    std::ranges::pop_heap(heap);
    const int64_t index = -heap.back().second;
    const Box box(boxes + 4 * index, centred);
    if (std::ranges::any_of(kept, [&](const Box& better) { return box.overlaps(better, limits.overlap); }))
      continue;
    kept.push_back(box);
    indices.push_back(index);
  }
  return indices;
}

void infer_non_max_suppression(Inference& op) {
  const Dims &boxes = op.dims(0), &scores = op.dims(1);
  check(scores.size() == 3 && may_equal(boxes, Dims{scores[0], scores[2], 4}),
        "the boxes {} and scores {} must be shaped [batch, count, 4] and [batch, classes, count]", boxes,
        scores);
  for (size_t i = 2; i < op.input_count(); ++i) {
    if (op.has_input(i)) check(may_be_at_most(product(op.dims(i)), 1), "input {} must be a scalar", i);
  }
  const int64_t format = op.node.integer("center_point_box");
  check(format == 0 || format == 1, "center_point_box must be 0 or 1, not {}", format);
  op.set_dims(0, {Dim::unknown(), 3});
}

void bind_non_max_suppression(Binding& op) {
  const auto scalar = [&](size_t i) {
    return op.has_input(i) && op.input(i).size() ? op.input(i).ref : Ref();
  };
  op.step([boxes = op.input(0).ref, scores = op.input(1).ref, most = scalar(2), overlap = scalar(3),
           score = scalar(4), y = op.dynamic_output(0), classes = op.shape(1)[1], count = op.shape(1)[2],
           lists = op.shape(1)[0] * op.shape(1)[1],
           centred = op.node.integer("center_point_box") == 1](Run& run) {
    Limits limits{most ? *run.data<int64_t>(most) : 0, overlap ? *run.data<float>(overlap) : 0};
    if (score) limits.score = *run.data<float>(score);
    check(limits.overlap >= 0 && limits.overlap <= 1, "iou_threshold is {}, but must lie in [0, 1]",
          static_cast<double>(limits.overlap));
    std::vector<int64_t> rows;
    WorkMeter meter(run);
    for (int64_t list = 0; count > 0 && list < lists; ++list) {
      const int64_t batch = list / classes;
      const std::span own(run.data<const float>(scores) + list * count, static_cast<size_t>(count));
      for (const int64_t index :
           select(run.data<float>(boxes) + batch * count * 4, own, centred, limits, meter)) {
        for (const int64_t number : {batch, list % classes, index}) rows.push_back(number);
      }
    }
    run.set_value(y, Tensor::of({std::ssize(rows) / 3, 3}, rows));
  });
}

}  // namespace

extern const Operator op_NonMaxSuppression = {
    .name = "NonMaxSuppression",
    .versions = "10 11",
    .inputs =
        "boxes:float scores:float max_output_boxes_per_class:int64? iou_threshold:float? "
        "score_threshold:float?",
    .outputs = "selected_indices:int64",
    .attributes = "center_point_box:int=0",
    .infer = infer_non_max_suppression,
    .bind = bind_non_max_suppression,
};

}  // namespace lissom
