// What the parts of a search share: the node's inputs and outputs, and the sequences that grow.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ops/control/body.h"

namespace lissom {

/// The attribute model_type.
enum class ModelKind : uint8_t { gpt2, t5, whisper };

/// One run of a search operator. Inputs go by their names, because each operator orders them differently.
class Search {
 public:
  Search(Run& running, const BodyBinding& bound, int thread_count);

  /// Of the type `undefined` if the node or its operator lacks it.
  Tensor input(std::string_view name) const;
  /// The elements of an int32 input, or null. Throws unless it has this shape.
  const int32_t* integers(std::string_view name, const Shape& shape) const;
  /// An attribute, or an input of one element.
  float real(std::string_view name, float otherwise) const;
  int64_t integer(std::string_view name, int64_t otherwise) const;

  bool has_output(size_t output) const { return output < node.outputs.size() && node.outputs[output]; }
  /// Gives an output its value, unless the node leaves it out. Scores take the type of the penalties.
  void finish(size_t output, const Tensor& value) const;

  Run& run;
  const BodyBinding& binding;
  const Node& node;
  const int threads;
  const ModelKind kind;
  const int64_t batch, beams, max_length;
  /// The sequences that are alive: the beams of each entry of the batch.
  const int64_t rows;
  const int32_t end_token, pad_token;

 private:
  double number(std::string_view name, double otherwise) const;
};

/// An int32 tensor with one value throughout.
Tensor filled(Shape shape, int64_t value);

/// A copy of some columns of an int32 matrix.
Tensor columns(const Tensor& matrix, int64_t first, int64_t count);

/// The choice of rows along one axis of a tensor.
struct RowGather {
  /// The result lies in `memory`, which is replaced if it is too small. Throws unless the source has `count`
  /// rows.
  Tensor operator()(const Tensor& source, Tensor& memory) const;
  Tensor operator()(const Tensor& source) const;

  const Search& search;
  std::span<const int32_t> sources;
  int64_t count;
  size_t axis = 0;
  /// Unless it is negative, each row is a cache [heads, length, size], and only so much of its length is
  /// copied, into a row with room for max_length.
  int64_t used = -1;
};

/// The tokens so far.
class Sequences {
 public:
  /// Gives each beam its entry's row of `prompts`.
  Sequences(const Search& search, const Tensor& prompts);

  std::span<const int32_t> row(int64_t index) const;
  /// Where a strategy puts its choice: the row is to be row `source` followed by `token`.
  void choose(int64_t index, int64_t source, int64_t token);
  /// Carries out the choices.
  void advance();

  /// [rows, max_length], padded.
  Tensor tokens;
  int64_t length;
  const int64_t prompt_length;
  /// The row that each came from in the last step. At first, its entry of the batch.
  std::span<int32_t> sources;
  /// Whether any came from another.
  bool moved = false;

 private:
  const Search& search_;
  Tensor choices_;  // the sources, and then the tokens
};

}  // namespace lissom
