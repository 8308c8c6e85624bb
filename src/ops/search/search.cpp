#include "ops/search/search.h"

#include <algorithm>
#include <cstring>

#include "base/types/convert.h"
#include "ops/core/schema.h"

namespace lissom {

Search::Search(Run& running, const BodyBinding& bound, int thread_count)
    : run(running),
      binding(bound),
      node(*bound.node),
      threads(thread_count),
      kind(static_cast<ModelKind>(node.integer("model_type"))),
      batch(bound.inputs[0].shape[0]),
      beams(integer("num_beams", 1)),
      max_length(integer("max_length", 0)),
      rows(element_count(Shape{batch, std::max<int64_t>(beams, 0)})),
      end_token(static_cast<int32_t>(node.integer("eos_token_id"))),
      pad_token(static_cast<int32_t>(node.integer("pad_token_id"))) {
  constexpr int64_t most_beams = 128;
  check(beams >= 1 && beams <= most_beams && rows <= INT32_MAX, "num_beams must be from 1 to {}, not {}",
        most_beams, beams);
}

Tensor Search::input(std::string_view name) const {
  for (size_t i = 0; i < binding.inputs.size(); ++i) {
    if (binding.inputs[i] && node.schema->inputs[i].name == name)
      return run.value(binding.inputs[i]).tensor();
  }
  return {};
}

const int32_t* Search::integers(std::string_view name, const Shape& shape) const {
  const Tensor tensor = input(name);
  if (tensor.type() == ElementType::undefined) return nullptr;
  check(tensor.shape() == shape, "'{}' must have the shape {}, not {}", name, shape, tensor.shape());
  return static_cast<const int32_t*>(tensor.data());
}

double Search::number(std::string_view name, double otherwise) const {
  const Tensor tensor = input(name);
  if (tensor.type() == ElementType::undefined) return otherwise;
  check(tensor.size() == 1, "'{}' must have one element, but has the shape {}", name, tensor.shape());
  convert(&otherwise, ElementType::f64, tensor.data(), tensor.type(), 1);
  return otherwise;
}

float Search::real(std::string_view name, float otherwise) const {
  return node.has(name) ? node.real(name) : static_cast<float>(number(name, otherwise));
}

int64_t Search::integer(std::string_view name, int64_t otherwise) const {
  return node.has(name) ? static_cast<int32_t>(node.integer(name))
                        : static_cast<int64_t>(number(name, static_cast<double>(otherwise)));
}

void Search::finish(size_t output, const Tensor& value) const {
  if (!has_output(output)) return;
  const auto is_narrow = [&](const char* name) { return input(name).type() == ElementType::f16; };
  const bool narrow = output > 0 && (is_narrow("length_penalty") || is_narrow("repetition_penalty") ||
                                     is_narrow("temperature"));
  run.set_value(binding.outputs[output], converted(value, narrow ? ElementType::f16 : value.type()));
}

Tensor filled(Shape shape, int64_t value) {
  Tensor tensor(ElementType::i32, std::move(shape));
  std::ranges::fill(tensor.values<int32_t>(), static_cast<int32_t>(value));
  return tensor;
}

Tensor columns(const Tensor& matrix, int64_t first, int64_t count) {
  const int64_t rows = matrix.shape()[0], width = matrix.shape()[1];
  Tensor result(ElementType::i32, {rows, count});
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(static_cast<const int32_t*>(matrix.data()) + row * width + first, count,
                static_cast<int32_t*>(result.data()) + row * count);
  }
  return result;
}

Tensor RowGather::operator()(const Tensor& source, Tensor& memory) const {
  const bool is_cache = used >= 0;
  Shape shape = source.shape();
  check(shape.size() > axis && shape[axis] == count && source.type() != ElementType::string &&
            (!is_cache || (shape.size() == axis + 4 && shape[axis + 2] >= used)),
        "a subgraph's {}{} is no state of {} sequences", source.type(), shape, count);
  const int64_t rows = shape[axis] = std::ssize(sources);
  if (is_cache) shape[axis + 2] = search.max_length;
  const auto bytes = static_cast<int64_t>(byte_count(source.type(), shape));
  if (static_cast<int64_t>(memory.byte_size()) < bytes || memory.data() == source.data()) {
    // What has outgrown its memory will grow again.
    memory = Tensor(ElementType::u8, {memory.size() ? bytes + bytes / 4 : bytes});
    if (is_cache) std::ranges::fill(memory.values<uint8_t>(), 0);
  }
  Tensor target = Tensor::view(source.type(), shape, memory.data(), memory.owner());
  if (bytes == 0 || source.size() == 0) return target;

  const int64_t planes = axis ? shape[0] : 1, pieces = is_cache ? shape[axis + 1] : 1;
  const int64_t to_stride = bytes / (planes * rows * pieces);
  const int64_t from_stride = static_cast<int64_t>(source.byte_size()) / (planes * count * pieces);
  const int64_t copied = is_cache ? to_stride / search.max_length * used : to_stride;
  constexpr int64_t least_shared = 256 << 10;
  search.run.parallel_for(
      bytes < least_shared ? 1 : search.threads, planes * rows * pieces, [&](int64_t to, int) {
        const int64_t row = to / pieces,
                      from = (row / rows * count + sources[row % rows]) * pieces + to % pieces;
        std::memcpy(static_cast<std::byte*>(target.data()) + to * to_stride,
                    static_cast<const std::byte*>(source.data()) + from * from_stride, copied);
      });
  return target;
}

Tensor RowGather::operator()(const Tensor& source) const {
  Tensor memory;
  return (*this)(source, memory);
}

Sequences::Sequences(const Search& search, const Tensor& prompts)
    : length(prompts.shape()[1]),
      prompt_length(length),
      search_(search),
      choices_(filled({2, search.rows}, 0)) {
  check(length > 0 && length < search.max_length, "the prompt has {} tokens, but max_length is {}", length,
        search.max_length);
  tokens = filled({search.rows, search.max_length}, search.pad_token);
  sources = choices_.values<int32_t>().first(search.rows);
  for (int64_t i = 0; i < search.rows; ++i) {
    sources[i] = static_cast<int32_t>(i / search.beams);
    std::copy_n(prompts.values<int32_t>().data() + sources[i] * length, length,
                static_cast<int32_t*>(tokens.data()) + i * search.max_length);
  }
}

std::span<const int32_t> Sequences::row(int64_t index) const {
  return {static_cast<const int32_t*>(tokens.data()) + index * search_.max_length,
          static_cast<size_t>(length)};
}

void Sequences::choose(int64_t index, int64_t source, int64_t token) {
  sources[index] = static_cast<int32_t>(source);
  static_cast<int32_t*>(choices_.data())[search_.rows + index] = static_cast<int32_t>(token);
}

void Sequences::advance() {
  const int64_t rows = search_.rows;
  moved = false;
  for (int64_t i = 0; i < rows; ++i) moved |= sources[i] != i;
  if (moved) tokens = RowGather{search_, sources, rows}(tokens);
  for (int64_t i = 0; i < rows; ++i) {
    static_cast<int32_t*>(tokens.data())[i * search_.max_length + length] =
        static_cast<const int32_t*>(choices_.data())[rows + i];
  }
  ++length;
}

}  // namespace lissom
