// MatMulNBits and MatMulBnb4.

#include <algorithm>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "kernels/few_bit_product.h"
#include "ops/core/preparation.h"
#include "ops/quantized/few_bits.h"
#include "ops/quantized/terms.h"

namespace lissom {
namespace {

using enum ElementType;

int64_t size_attribute(const Node& node, const char* name) {
  const int64_t size = node.integer(name);
  check(size >= 0 && size <= INT32_MAX, "{} must be from 0 to 2^31 - 1, not {}", name, size);
  return size;
}

void infer_result(Inference& op, int64_t depth, int64_t columns) {
  Dims result = op.dims(0);
  check(!result.empty(), "A must have rank 1 or more");
  check(may_equal(result.back(), depth), "A has {} columns, but the weights need {}", result.back(), depth);
  result.back() = columns;
  op.set_dims(0, std::move(result));
}

void check_size(const Inference& op, size_t input, int64_t size) {
  if (!op.has_input(input)) return;
  check(may_equal(product(op.dims(input)), size), "{} must have {} elements, not the shape {}",
        input_name(op, input), size, op.dims(input));
}

/// Multiplies the first input by a matrix that a step has decoded to f32.
void multiply_by_decoded(Binding& op, const Operand& weights, const Operand& bias) {
  Operand y = op.call("MatMul", {op.converted(op.strided_input(0), f32), weights});
  if (bias) y = op.call("Add", {y, op.reshaped(bias, {bias.size()})});
  op.set_output(0, op.converted(y, op.output_type(0)));
}

// MatMulNBits

constexpr size_t codes_input = 1, scales_input = 2, zeros_input = 3, groups_input = 4, bias_input = 5;

/// How the codes, the scales and the zeros lie in the inputs, and how each is packed.
struct Layout {
  explicit Layout(const Node& node) : columns(size_attribute(node, "N")), depth(size_attribute(node, "K")) {
    const int64_t block_size = block_size_attribute(node);
    format = {bits_attribute(node), block_size, ceil_div(depth, block_size)};
  }

  int64_t zero_bytes() const { return ceil_div(format.blocks * format.bits, 8); }

  int64_t elements(size_t input, ElementType type) const {
    return checked_multiply(columns, input == codes_input ? 4 * format.words()
                                     : type == u8         ? zero_bytes()
                                                          : format.blocks);
  }

  int64_t packed_bytes(size_t input) const {
    return packed_items_bytes(active_isa(), columns, input == codes_input ? format.words() : format.blocks);
  }

  /// The scales or the zeros as [columns][blocks] in f32.
  Tensor reals(const void* source, ElementType type) const {
    Tensor result(f32, {columns, format.blocks});
    auto* next = static_cast<float*>(result.data());
    if (type != u8) convert(next, f32, source, type, result.size());
    for (int64_t j = 0; j < columns && type == u8; ++j) {
      const uint8_t* bytes = static_cast<const uint8_t*>(source) + j * zero_bytes();
      for (int64_t i = 0; i < format.blocks; ++i)
        *next++ = static_cast<float>(code_at(bytes, i, format.bits));
    }
    return result;
  }

  void pack(size_t input, void* packed, const void* source, ElementType type) const {
    if (input == codes_input) return pack_items(active_isa(), packed, source, columns, format.words());
    Tensor values = reals(source, type);
    if (input == zeros_input) {
      for (float& zero : values.values<float>()) zero -= static_cast<float>(1 << (format.bits - 1));
    }
    pack_items(active_isa(), packed, values.data(), columns, format.blocks);
  }

  int64_t columns, depth;
  FewBitFormat format;
};

/// By input; null where it is no constant.
using PackedInputs = std::array<std::shared_ptr<const void>, zeros_input + 1>;

void infer_nbits(Inference& op) {
  const Layout layout(op.node);
  check(op.node.integer("weight_prepacked") == 0, "the weights are prepacked for a GPU");
  infer_result(op, layout.depth, layout.columns);
  check_size(op, bias_input, layout.columns);
  const Dims& codes = op.dims(codes_input);
  if (may_equal(product(codes), 0)) return;  // an omitted projection, or not known yet
  const Dims expected = {layout.columns, layout.format.blocks,
                         layout.format.block_size * layout.format.bits / 8};
  check(codes.size() != 3 || may_equal(codes, expected), "B must have the shape {}, not {}", expected, codes);
  for (const size_t input : {codes_input, scales_input, zeros_input}) {
    if (op.has_input(input)) check_size(op, input, layout.elements(input, op.type(input)));
  }
  if (op.has_input(groups_input) && !may_equal(product(op.dims(groups_input)), layout.format.depth()))
    check_size(op, groups_input, layout.depth);
}

/// Whether g_idx may give a weight another block's scale than its own.
bool regroups(const Preparation& op, const Layout& layout) {
  if (op.node.inputs.size() <= groups_input || !op.node.inputs[groups_input]) return false;
  const Tensor* given = op.constant(groups_input);
  if (!given) return true;
  const Tensor groups = converted(*given, i32);
  int64_t k = 0;
  return std::ranges::any_of(groups.values<int32_t>(),
                             [&](int32_t group) { return group != k++ / layout.format.block_size; });
}

std::shared_ptr<const void> prepare_nbits(Preparation& op) {
  const Layout layout(op.node);
  if (regroups(op, layout)) return nullptr;
  auto packed = std::make_shared<PackedInputs>();
  for (const size_t input : {codes_input, scales_input, zeros_input}) {
    const Tensor* tensor = op.constant(input);
    if (!tensor || tensor->size() == 0 || tensor->size() != layout.elements(input, tensor->type())) continue;
    const std::string name =
        format_text("few bits {} {} {} {}", name_of(active_isa()), input, layout.columns, layout.format.bits);
    (*packed)[input] = op.pack(input, name, layout.packed_bytes(input), [&](void* target) {
      layout.pack(input, target, tensor->data(), tensor->type());
    });
  }
  return packed;
}

/// The packed form of an input: the prepared one, or else one that a step makes.
class PackedInput {
 public:
  PackedInput(Binding& op, const Layout& layout, size_t input) {
    if (const auto* packed = op.prepared<PackedInputs>()) prepared_ = (*packed)[input].get();
    if (prepared_ || !op.has_input(input)) return;
    ref_ = op.scratch(layout.packed_bytes(input));
    op.step([=, source = op.input(input).ref, type = op.type(input), target = ref_](Run& run) {
      layout.pack(input, run.data(target), run.data(source), type);
    });
  }

  template <class T>
  const T* data(const Run& run) const {
    return prepared_ ? static_cast<const T*>(prepared_) : run.data<T>(ref_);
  }

 private:
  const void* prepared_ = nullptr;
  Ref ref_;
};

/// Decodes to [depth, columns], with the scale and the zero that g_idx names for each row.
Operand decode_regrouped(Binding& op, const Layout& layout) {
  const Operand weights = op.temporary(f32, {layout.columns, layout.depth});
  op.step([layout, target = weights.ref, codes = op.input(codes_input).ref,
           scales = op.input_as(scales_input, f32).ref, zeros = op.input(zeros_input),
           groups = op.input(groups_input).ref](Run& run) {
    const FewBitFormat& format = layout.format;
    const Tensor given = zeros ? layout.reals(run.data(zeros), zeros.type) : Tensor();
    float* next = run.data<float>(target);
    for (int64_t j = 0; j < layout.columns; ++j) {
      for (int64_t k = 0; k < layout.depth; ++k) {
        const int64_t group = run.data<int32_t>(groups)[k], at = j * format.blocks + group;
        check(group >= 0 && group < format.blocks, "g_idx holds {}, but there are {} blocks", group,
              format.blocks);
        const float zero =
            zeros ? static_cast<const float*>(given.data())[at] : static_cast<float>(1 << (format.bits - 1));
        const unsigned code = code_at(run.data<uint8_t>(codes), j * format.depth() + k, format.bits);
        *next++ = (static_cast<float>(code) - zero) * run.data<float>(scales)[at];
      }
    }
  });
  return weights.transposed(Shape{1, 0});
}

/// The rows of the first input in f32, padded with zeros to whole blocks.
Operand padded_rows(Binding& op, const Layout& layout, int64_t rows) {
  Operand a = op.reshaped(op.input_as(0, f32), {rows, layout.depth});
  const int64_t padding = layout.format.depth() - layout.depth;
  if (padding == 0) return a;
  const Operand padded = op.temporary(f32, {rows, layout.format.depth()});
  op.copy(padded.sliced(1, 0, layout.depth), a);
  op.copy(padded.sliced(1, layout.depth, padding), op.scalar(0, f32).expanded({rows, padding}));
  return padded;
}

void bind_nbits(Binding& op) {
  const Layout layout(op.node);
  const Operand bias = op.input_as(bias_input, f32);
  if (op.strided_input(codes_input).size() == 0) {
    const Operand row = bias ? op.reshaped(bias, {layout.columns}) : op.scalar(0, f32);
    return op.set_output(0, op.converted(row, op.output_type(0)).expanded(op.output_shape(0)));
  }
  if (op.has_input(groups_input) && !op.prepared<PackedInputs>())
    return multiply_by_decoded(op, decode_regrouped(op, layout), bias);

  const Operand out = op.output_as(0, f32);
  constexpr int64_t int8_accuracy = 4;
  const FewBitShape shape{layout.format, out.size() / layout.columns, layout.columns,
                          op.node.integer("accuracy_level") == int8_accuracy};
  const int threads = op.threads_for(shape.nanoseconds());
  const FewBitProduct product(active_isa(), active_byte_dot(), shape, threads);
  const Ref a = padded_rows(op, layout, shape.rows).ref;
  const PackedInput codes(op, layout, codes_input), scales(op, layout, scales_input),
      zeros(op, layout, zeros_input);
  const Ref rounded = op.scratch(product.rounded_bytes()),
            scratch = op.scratch(threads * product.scratch_bytes());
  const int rounding_threads = op.threads_for(0.3 * static_cast<double>(shape.rows * layout.depth));
  op.step(
      [=, bias = bias.ref, out = out.ref](Run& run) {
        const FewBitData data{run.data<float>(a),
                              {codes.data<uint32_t>(run), scales.data<float>(run), zeros.data<float>(run)},
                              run.data<float>(bias),
                              run.data<float>(out),
                              run.data(rounded)};
        run.parallel_ranges(rounding_threads, product.rows_to_round(), 1,
                            [&](int64_t begin, int64_t end, int) { product.round(data, begin, end); });
        run.parallel_for(threads, product.task_count(), [&](int64_t task, int worker) {
          product.run(data, task, run.data(scratch) + worker * product.scratch_bytes());
        });
      },
      shape.flops());
}

// MatMulBnb4

/// What the codes stand for in FP4, and in NF4 (Dettmers et al., "QLoRA", 2023).
constexpr float bnb4_values[2][16] = {
    {0.0f, 1 / 192.0f, 2 / 3.0f, 1.0f, 1 / 3.0f, 0.5f, 1 / 6.0f, 0.25f, -0.0f, -1 / 192.0f, -2 / 3.0f, -1.0f,
     -1 / 3.0f, -0.5f, -1 / 6.0f, -0.25f},
    {-1.0f, -0.69619280f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0.0f,
     0.079580300f, 0.16093020f, 0.24611230f, 0.33791524f, 0.44070983f, 0.56261700f, 0.72295684f, 1.0f}};

void infer_bnb4(Inference& op) {
  const int64_t n = size_attribute(op.node, "N"), k = size_attribute(op.node, "K");
  const int64_t kind = op.node.integer("quant_type");
  check(kind == 0 || kind == 1, "quant_type must be 0 (FP4) or 1 (NF4), not {}", kind);
  check_size(op, 1, ceil_div(n * k, 2));
  check_size(op, 2, ceil_div(n * k, block_size_attribute(op.node)));
  op.node.integer("transB") ? infer_result(op, k, n) : infer_result(op, n, k);
}

void bind_bnb4(Binding& op) {
  const Operand weights = op.temporary(f32, {op.node.integer("N"), op.node.integer("K")});
  const int64_t count = weights.size(), block = block_size_attribute(op.node);
  op.step([=, target = weights.ref, codes = op.input(1).ref, scales = op.input_as(2, f32).ref,
           values = bnb4_values[op.node.integer("quant_type")],
           threads = op.threads_for(static_cast<double>(count))](Run& run) {
    run.parallel_ranges(threads, count, block, [&](int64_t begin, int64_t end, int) {
      const uint8_t* bytes = run.data<uint8_t>(codes);
      float* results = run.data<float>(target);
      for (int64_t start = begin; start < end; start += block) {
        const float scale = run.data<float>(scales)[start / block];
        // Here the first code of a byte is in its high bits.
        for (int64_t i = start, stop = std::min(start + block, end); i < stop; ++i)
          results[i] = values[code_at(bytes, i ^ 1, 4)] * scale;
      }
    });
  });
  multiply_by_decoded(op, op.node.integer("transB") ? weights.transposed(Shape{1, 0}) : weights, {});
}

}  // namespace

extern const Operator op_ms_MatMulNBits = {
    .name = "MatMulNBits",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 scales:T1 zero_points:T3? g_idx:T4? bias:T1?",
    .outputs = "Y:T1",
    .types = "T1=float|float16|bfloat16 T2=uint8 T3=uint8|float|float16|bfloat16 T4=int32",
    .attributes = "K:int N:int accuracy_level:int=0 bits:int=4 block_size:int weight_prepacked:int=0",
    .infer = infer_nbits,
    .bind = bind_nbits,
    .prepare = prepare_nbits,
    .calls = "MatMul Add",
};

extern const Operator op_ms_MatMulBnb4 = {
    .name = "MatMulBnb4",
    .domain = microsoft_domain,
    .inputs = "A:T1 B:T2 absmax:T1",
    .outputs = "Y:T1",
    .types = "T1=float|float16|bfloat16 T2=uint8",
    .attributes = "K:int N:int block_size:int quant_type:int training_mode:int=0 transB:int=1",
    .infer = infer_bnb4,
    .bind = bind_bnb4,
    .calls = "MatMul",
};

}  // namespace lissom
