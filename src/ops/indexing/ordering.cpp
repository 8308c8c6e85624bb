// TopK and Unique, which select by comparing elements.
#include <algorithm>
#include <bit>
#include <compare>

#include "base/memory/allocation.h"
#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "kernels/reduce/top_k.h"
#include "ops/core/work_meter.h"
#include "ops/indexing/lookup.h"
#include "ops/shape/axes.h"

namespace lissom {
namespace {

/// The type that has keys, and holds every value of a real type.
ElementType comparable(ElementType type) {
  using enum ElementType;
  if (type == f64 || type == u64) return type;
  return (types::floats | types::narrow_floats).contains(type) ? f32 : i64;
}

size_t axis_of(const Inference& op) { return normalize_axis(op.node.integer("axis"), op.rank(0)); }

void infer_top_k(Inference& op) {
  Dims dims = op.dims(0);
  Dim& size = dims[axis_of(op)];
  const Dims k = op.has_input(1) ? op.read_dims(1).value_or(unknown_dims(1)) : Dims{op.node.integer("k")};
  check(k.size() == 1, "K must have one element, not {}", k.size());
  check(may_be_at_most(0, k[0]) && may_be_at_most(k[0], size), "k is {}, but must lie in [0, {}]", k[0],
        size);
  size = k[0];
  op.set_dims(0, dims);
  op.set_dims(1, dims);
}

void bind_top_k(Binding& op) {
  const size_t axis = axis_of(op);
  Shape order = all_axes(op.rank(0));  // with the axis innermost, so that each row is dense
  order.erase(axis);
  order.push_back(static_cast<int64_t>(axis));
  const Operand input = op.arranged(op.strided_input(0), order);
  const Operand compared = op.converted(input, comparable(input.type));
  const int64_t count = input.shape[axis], k = op.output_shape(0)[axis], room = ranking_size(count, k);
  const int threads = op.threads_for(static_cast<double>(input.size()), input.size() / count);
  op.step([x = input.ref, size = static_cast<int64_t>(size_of(input.type)), keys = compared.ref,
           type = compared.type, values = op.output(0, order).ref, indices = op.output(1, order).ref, count,
           k, room, rows = input.size() / count,
           largest = !op.node.has("largest") || op.node.integer("largest") != 0, threads,
           scratch = op.scratch(threads * room * static_cast<int64_t>(sizeof(Ranked)))](Run& run) {
    run.parallel_ranges(threads, rows, 1, [&](int64_t begin, int64_t end, int worker) {
      Ranked* const ranking = run.data<Ranked>(scratch) + worker * room;
      WorkMeter meter(run);
      for (int64_t row = begin; row < end; ++row) {
        top_k(ranking, run.data(keys) + row * count * size_of(type), type, count, k, largest,
              [&](int64_t work) { meter.add(work); });
        int64_t* const picked = run.data<int64_t>(indices) + row * k;
        for (int64_t i = 0; i < k; ++i) picked[i] = ranking[i].index;
        gather_items(run.data(values) + row * k * size, run.data(x) + row * count * size, picked, k,
                     {size, count, size});
      }
    });
  });
}

void infer_unique(Inference& op) {
  const bool flat = !op.node.has("axis");
  Dims dims = flat ? Dims{product(op.dims(0))} : op.dims(0);
  Dim& size = dims[flat ? 0 : axis_of(op)];
  op.set_dims(2, {size});
  size = Dim::unknown();
  op.set_dims(0, dims);
  op.set_dims(1, {size});
  op.set_dims(3, {size});
}

/// Orders the slices of a tensor along an axis, element by element.
class SliceOrder {
 public:
  SliceOrder(const Tensor& tensor, size_t axis) : sizes_(around_axis(tensor.shape(), axis)) {
    using enum ElementType;
    if (tensor.type() == string) {
      texts_ = tensor.values<std::string_view>().data();
      return;
    }
    const bool complex = tensor.type() == complex64 || tensor.type() == complex128;
    if (complex) sizes_[2] *= 2;
    const Tensor numbers = complex
                               ? Tensor::view(tensor.type() == complex64 ? f32 : f64, sizes_, tensor.data())
                               : converted(tensor, comparable(tensor.type()));
    keys_.resize(static_cast<size_t>(numbers.size()));
    order_keys(keys_.data(), numbers.data(), numbers.type(), numbers.size());
  }

  std::strong_ordering compare(int64_t a, int64_t b) const {
    const int64_t outer = sizes_[0], count = sizes_[1], inner = sizes_[2];
    for (int64_t i = 0; i < outer; ++i) {
      for (int64_t j = 0; j < inner; ++j) {
        const int64_t left = (i * count + a) * inner + j, right = (i * count + b) * inner + j;
        const auto order = texts_ ? texts_[left] <=> texts_[right] : keys_[left] <=> keys_[right];
        if (order != 0) return order;
      }
    }
    return std::strong_ordering::equal;
  }

  /// Its high bits are the best mixed.
  uint64_t hash(int64_t slice) const {
    const int64_t outer = sizes_[0], count = sizes_[1], inner = sizes_[2];
    uint64_t hash = 0;
    for (int64_t i = 0; i < outer; ++i) {
      for (int64_t j = 0, at = (i * count + slice) * inner; j < inner; ++j, ++at) {
        hash = (hash ^ (texts_ ? std::hash<std::string_view>()(texts_[at]) : keys_[at])) * 0x9e3779b97f4a7c15;
        hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15;
      }
    }
    return hash;
  }

 private:
  Shape sizes_;
  const std::string_view* texts_ = nullptr;
  std::vector<uint64_t> keys_;
};

/// All four outputs of Unique.
std::vector<Tensor> find_unique(const Tensor& input, size_t axis, bool sorted, WorkMeter meter) {
  require_memory(input.shape()[axis] * int64_t{sizeof(int64_t)});  // the axis of an empty tensor can be huge
  const SliceOrder order(input, axis);
  const int64_t count = input.shape()[axis], slice_size = 1 + input.size() / std::max<int64_t>(count, 1);
  // The first of each kind of slice, found through a hash table that is at most two thirds full.
  const int bits = 1 + static_cast<int>(std::bit_width(static_cast<uint64_t>(count - count / 4)));
  std::vector<int64_t> table(size_t{1} << bits, -1), firsts, inverse(static_cast<size_t>(count));
  for (int64_t slice = 0; slice < count; ++slice) {
    for (size_t slot = order.hash(slice) >> (64 - bits);; slot = (slot + 1) & (table.size() - 1)) {
      meter.add(slice_size);
      int64_t& first = table[slot];
      if (first < 0) firsts.push_back(first = slice);
      inverse[slice] = first;
      if (first == slice || order.compare(first, slice) == 0) break;
    }
  }
  if (sorted) {
    std::ranges::sort(firsts, [&](int64_t a, int64_t b) {
      meter.add(slice_size);
      return order.compare(a, b) < 0;
    });
  }
  std::vector<int64_t>& places = table;
  std::vector<int64_t> counts(firsts.size());
  for (int64_t place = 0; place < std::ssize(firsts); ++place) places[firsts[place]] = place;
  for (int64_t& entry : inverse) ++counts[entry = places[entry]];
  const auto list = [](const std::vector<int64_t>& numbers) {
    return Tensor::of({std::ssize(numbers)}, numbers);
  };
  return {gathered(input, axis, firsts), list(firsts), list(inverse), list(counts)};
}

void bind_unique(Binding& op) {
  const bool flat = !op.node.has("axis");
  Operand input = op.input(0);
  if (flat) input = op.reshaped(input, {input.size()});
  SmallVector<Ref, 4> outputs;
  for (size_t i = 0; i < op.output_count(); ++i)
    outputs.push_back(op.has_output(i) ? op.dynamic_output(i) : Ref());
  op.step([input, outputs, axis = flat ? 0 : axis_of(op), sorted = op.node.integer("sorted") != 0](Run& run) {
    const std::vector<Tensor> results = find_unique(run.value(input).tensor(), axis, sorted, WorkMeter(run));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) run.set_value(outputs[i], results[i]);
    }
  });
}

}  // namespace

extern const Operator op_TopK = {
    .name = "TopK",
    .versions = "1 10 11 24",
    .inputs = "X:T K:int64@10..",
    .outputs = "Values:T Indices:I",
    .types = "T=numbers I=int64",
    .attributes = "axis:int=-1 k:int@..9 largest:flag=1@11.. sorted:int=1@11..",
    .infer = infer_top_k,
    .bind = bind_top_k,
};

extern const Operator op_Unique = {
    .name = "Unique",
    .versions = "11 28",
    .inputs = "X:T",
    .outputs = "Y:T indices:int64? inverse_indices:int64? counts:int64?",
    .types = "T=tensors",
    .attributes = "axis:int? sorted:flag=1",
    .infer = infer_unique,
    .bind = bind_unique,
};

}  // namespace lissom
