// WordConvEmbedding: a convolution along each word's embedded characters, then its maximum, then tanh.

#include <algorithm>

#include "kernels/gemm/epilogue.h"
#include "kernels/reduce/reduction.h"
#include "ops/attention/heads.h"

namespace lissom {
namespace {

enum WordInput : size_t { word_characters, word_filters, word_bias, character_table };

/// Words are padded with zeros. One that is shorter than the window still has a position.
int64_t window_positions(const int32_t* word, int64_t room, int64_t window) {
  if (word[0] <= 0) return 0;
  const int64_t length = std::count_if(word, word + room, [](int32_t character) { return character > 0; });
  return std::max(length, window) - window + 1;
}

void infer_word_embedding(Inference& op) {
  const auto given = [&](const char* name) {
    return op.node.has(name) && op.node.integer(name) != -1 ? Dim(op.node.integer(name)) : Dim::unknown();
  };
  const Dims& words = dims_of_rank(op, word_characters, 2);
  check_dims(op, word_filters,
             {given("embedding_size"), 1, given("conv_window_size"), given("char_embedding_size")});
  const Dims& filters = op.dims(word_filters);
  check_dims(op, word_bias, {filters[0]});
  check_dims(op, character_table, {Dim::unknown(), filters[3]});
  check(may_be_at_most(1, filters[2]) && may_be_at_most(filters[2], words[1]),
        "a window of {} does not fit words of {} characters", filters[2], words[1]);
  op.set_dims(0, {words[0], filters[0]});
}

void bind_word_embedding(Binding& op) {
  const Operand characters = op.input(word_characters);
  const Shape& shape = op.shape(word_filters);
  const int64_t words = characters.shape[0], room = characters.shape[1], filters = shape[0],
                window = shape[2];
  const int64_t positions = room - window + 1, depth = window * shape[3];

  // As in ONNX Runtime, a character that the table lacks stands for zeros.
  Operand windows = op.temporary(ElementType::f32, {words, room, shape[3]});
  op.step([characters = characters.ref, count = characters.size(), table = op.input(character_table).ref,
           known = op.shape(character_table)[0], width = shape[3], embedded = windows.ref](Run& run) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t character = run.data<int32_t>(characters)[i];
      float* const row = run.data<float>(embedded) + i * width;
      character >= 0 && character < known
          ? std::copy_n(run.data<float>(table) + character * width, width, row)
          : std::fill_n(row, width, 0.0f);
    }
  });
  windows.shape = {words, positions, depth};  // they overlap
  const Operand weights = op.reshaped(op.strided_input(word_filters), {filters, depth});
  const Operand terms[] = {windows, weights.transposed(Shape{1, 0}), op.strided_input(word_bias)};
  const Ref sums = op.call("Gemm", terms, {}, 1)[0].ref;

  op.step([=, characters = characters.ref, out = op.output(0).ref](Run& run) {
    const ReductionFunction maximum =
        kernels<ReductionKernels>().each_column[static_cast<size_t>(Reduction::max)];
    for (int64_t i = 0; i < words; ++i) {
      float* const row = run.data<float>(out) + i * filters;
      if (const int64_t count = window_positions(run.data<int32_t>(characters) + i * room, room, window)) {
        maximum({row, run.data<float>(sums) + i * positions * filters, count, filters, filters});
      } else {
        std::fill_n(row, filters, 0.0f);
      }
    }
    apply_activation(active_isa(), {Unary::tanh}, run.data<float>(out), words, filters, filters);
  });
}

}  // namespace

extern const Operator op_ms_WordConvEmbedding = {
    .name = "WordConvEmbedding",
    .domain = microsoft_domain,
    .inputs = "Sequence:T W:T1 B:T1 C:T1",
    .outputs = "Y:T1",
    .types = "T=int32 T1=float",
    .attributes = "char_embedding_size:int? conv_window_size:int? embedding_size:int?",
    .infer = infer_word_embedding,
    .bind = bind_word_embedding,
    .calls = "Gemm",
    .traits = {.cost = Cost::heavy},
};

}  // namespace lissom
