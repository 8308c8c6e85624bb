// DynamicTimeWarping: the cheapest path from one corner of a matrix of costs to the other, by which Whisper
// aligns tokens with time.

#include <algorithm>
#include <cmath>

#include "ops/core/binding.h"
#include "ops/core/work_meter.h"

namespace lissom {
namespace {

/// How a path enters a cell.
enum class Move : uint8_t { down, across, diagonal };

/// `totals` has room for a row.
void choose_moves(Move* moves, float* totals, const float* costs, int64_t rows, int64_t columns,
                  WorkMeter meter) {
  using enum Move;
  std::fill_n(totals, columns, HUGE_VALF);
  for (int64_t i = 0; i < rows; ++i) {
    meter.add(columns);
    float corner = i == 0 ? 0 : HUGE_VALF, left = HUGE_VALF;
    for (int64_t j = 0; j < columns; ++j) {
      // As in Whisper, any tie for the least moves across, even one between the other two.
      const float above = totals[j];
      const Move move = corner < above && corner < left  ? diagonal
                        : above < corner && above < left ? down
                                                         : across;
      totals[j] = left = (move == diagonal ? corner : move == down ? above : left) + *costs++;
      *moves++ = move;
      corner = above;
    }
  }
}

/// The rows and then the columns of the cells that lead to the last.
Tensor trace_back(const Move* moves, int64_t rows, int64_t columns) {
  std::vector<int64_t> cells;
  for (int64_t i = rows - 1, j = columns - 1; i >= 0 && j >= 0;) {
    cells.push_back(i * columns + j);
    const Move move = moves[cells.back()];
    i -= move != Move::across;
    j -= move != Move::down;
  }
  Tensor path(ElementType::i32, {2, std::ssize(cells)});
  auto* next = static_cast<int32_t*>(path.data());
  for (size_t i = cells.size(); i-- > 0; ++next) {
    next[0] = static_cast<int32_t>(cells[i] / columns);
    next[cells.size()] = static_cast<int32_t>(cells[i] % columns);
  }
  return path;
}

void infer_time_warping(Inference& op) {
  const Dims& costs = op.dims(0);
  check(costs.size() == 2 || (costs.size() == 3 && may_equal(costs[0], 1)),
        "the input must be one matrix, not of the shape {}", costs);
  op.set_dims(0, {2, Dim::unknown()});
}

void bind_time_warping(Binding& op) {
  const Operand costs = op.input_as(0, ElementType::f32);
  const int64_t columns = costs.size() > 0 ? costs.shape.back() : 0,
                rows = columns ? costs.size() / columns : 0;
  op.step([=, costs = costs.ref, moves = op.scratch(rows * columns),
           totals = op.temporary(ElementType::f32, {columns}).ref, path = op.dynamic_output(0)](Run& run) {
    choose_moves(run.data<Move>(moves), run.data<float>(totals), run.data<float>(costs), rows, columns,
                 WorkMeter(run));
    run.set_value(path, trace_back(run.data<Move>(moves), rows, columns));
  });
}

}  // namespace

extern const Operator op_ms_DynamicTimeWarping = {
    .name = "DynamicTimeWarping",
    .domain = microsoft_domain,
    .inputs = "input:F",
    .outputs = "output:I",
    .types = "F=float I=int32",
    .infer = infer_time_warping,
    .bind = bind_time_warping,
};

}  // namespace lissom
