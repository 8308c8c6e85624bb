// DequantizePacked and GatherPacked, which read GGUF's block formats.

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/types/element_traits.h"
#include "ops/core/binding.h"
#include "ops/weight_only/gguf_formats.h"

namespace lissom {
namespace {

using enum ElementType;

void infer_decoded_type(Inference& op) {
  const ElementType type = element_type_from(op.node.integer("output_dtype"));
  check(types::floats.contains(type), "output_dtype must be a floating-point type, not {}", type);
  op.set_type(0, type);
}

// DequantizePacked

const GgufFormat& format_of(const Node& node) {
  constexpr std::string_view prefix = "gguf:";
  const std::string_view name = node.text("format");
  const GgufFormat* format =
      name.starts_with(prefix) ? find_gguf_format(name.substr(prefix.size())) : nullptr;
  if (!format) fail(ErrorCode::invalid_argument, "the format '{}' is unknown", name);
  return *format;
}

void infer_packed(Inference& op) {
  const GgufFormat& format = format_of(op.node);
  const std::span<const int64_t> shape = op.node.integers("shape");
  const int64_t count = element_count(shape);
  check(!shape.empty() && shape.back() % format.elements == 0,
        "the shape {} does not end in whole blocks of {}", shape, format.elements);
  const Dim bytes = Dim(count / format.elements) * format.bytes;
  check(may_equal(op.dims(0), Dims{bytes}), "x must have the shape [{}], not {}", bytes, op.dims(0));
  infer_decoded_type(op);
  op.set_dims(0, to_dims(shape));
}

void bind_packed(Binding& op) {
  const Operand y = op.output_as(0, f32);
  op.step([&format = format_of(op.node), x = op.input(0).ref, count = y.size(), y = y.ref,
           threads = op.threads_for(static_cast<double>(y.size()))](Run& run) {
    run.parallel_ranges(threads, count / format.elements, 1, [&](int64_t begin, int64_t end, int) {
      format.decode(run.data<float>(y) + begin * format.elements, run.data<uint8_t>(x) + begin * format.bytes,
                    end - begin);
    });
  });
}

// GatherPacked

/// Blocks that decode to f32, or else plain little-endian numbers.
struct RowFormat {
  const GgufFormat* blocks;
  ElementType type;
};

/// ONNX Runtime takes these of ggml's type numbers.
RowFormat row_format(const Node& node) {
  static constexpr struct {
    uint8_t number;
    char name[8];
    ElementType type = f32;
  } known[] = {{0, ""},        {1, "", f16},  {2, "q4_0"},     {6, "q5_0"},    {8, "q8_0"},
               {13, "q5_k"},   {14, "q6_k"},  {16, "iq2_xxs"}, {17, "iq2_xs"}, {18, "iq3_xxs"},
               {20, "iq4_nl"}, {22, "iq2_s"}, {23, "iq4_xs"},  {30, "", bf16}, {42, "q2_0"}};
  const int64_t number = node.integer("packed_type");
  for (const auto& entry : known) {
    if (entry.number == number) return {find_gguf_format(entry.name), entry.type};
  }
  fail(ErrorCode::invalid_argument, "packed_type {} is unknown", number);
}

void infer_gather_packed(Inference& op) {
  const auto [blocks, type] = row_format(op.node);
  const int64_t width = op.node.integer("K"), elements = blocks ? blocks->elements : 1;
  check(width > 0 && width % elements == 0, "K must be a positive multiple of {}, not {}", elements, width);
  const Dim bytes = Dim(width / elements) * (blocks ? blocks->bytes : static_cast<int64_t>(size_of(type)));
  check(op.rank(0) == 2 && may_equal(op.dims(0)[1], bytes),
        "data must be a matrix with rows of {} bytes, not {}", bytes, op.dims(0));
  infer_decoded_type(op);
  Dims dims = op.dims(1);
  dims.push_back(width);
  op.set_dims(0, std::move(dims));
}

/// An index that is out of range, or negative, selects the first row.
void bind_gather_packed(Binding& op) {
  const RowFormat format = row_format(op.node);
  const int64_t rows = op.shape(0)[0], row_bytes = op.shape(0)[1], count = op.strided_input(1).size();
  check(rows > 0, "data has no rows");
  const Ref table = op.input(0).ref, indices = op.input_as(1, i64).ref;
  const Operand y = op.output_as(0, format.type);
  op.step([=, width = y.shape.back(), threads = op.threads_for(static_cast<double>(y.size())),
           y = y.ref](Run& run) {
    run.parallel_ranges(threads, count, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t index = run.data<int64_t>(indices)[i];
        const uint8_t* row = run.data<uint8_t>(table) + (index >= 0 && index < rows ? index : 0) * row_bytes;
        if (format.blocks) {
          format.blocks->decode(run.data<float>(y) + i * width, row, width / format.blocks->elements);
          continue;
        }
        uint8_t* target = run.data<uint8_t>(y) + i * row_bytes;
        std::memcpy(target, row, row_bytes);
        if constexpr (std::endian::native == std::endian::big) {
          for (int64_t j = 0, size = row_bytes / width; j < row_bytes; j += size)
            std::reverse(target + j, target + j + size);
        }
      }
    });
  });
}

}  // namespace

extern const Operator op_DequantizePacked = {
    .name = "DequantizePacked",
    .versions = "29",
    .inputs = "x:uint8",
    .outputs = "y:T",
    .types = "T=floats",
    .attributes = "format:string output_dtype:int=1 shape:ints",
    .infer = infer_packed,
    .bind = bind_packed,
    .traits = {.expands_weights = true},
};

extern const Operator op_ms_GatherPacked = {
    .name = "GatherPacked",
    .domain = microsoft_domain,
    .inputs = "data:T1 indices:Tind",
    .outputs = "output:T2",
    .types = "T1=uint8 T2=float|float16|bfloat16 Tind=int32|int64",
    .attributes = "K:int output_dtype:int=16 packed_type:int",
    .infer = infer_gather_packed,
    .bind = bind_gather_packed,
    .traits = {.family = Family::gather, .expands_weights = true, .reads_unaligned = true},
};

}  // namespace lissom
