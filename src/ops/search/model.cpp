#include "ops/search/model.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/types/convert.h"

namespace lissom {
namespace {

/// A declared size, or -1.
int64_t declared_size(const ValueInfo& value, size_t rank, size_t axis) {
  const auto& shape = value.type.shape;
  return shape && shape->size() == rank ? (*shape)[axis].size : -1;
}

}  // namespace

void describe_search_inputs(Graph& subgraph) {
  for (size_t i = 0; i < subgraph.declared_inputs.size(); ++i) {
    const ValueType& declared = subgraph.declared_inputs[i].type;
    Inferred& inferred = subgraph.inputs[i]->inferred = {ValueKind::tensor, declared.element};
    if (!declared.shape || declared.shape->empty()) continue;
    const size_t rank = declared.shape->size();
    Dims& dims = inferred.dims.emplace(unknown_dims(rank));
    for (size_t axis = (rank + 1) % 2; rank >= 4 && axis < rank; axis += 2) {
      if (const int64_t size = (*declared.shape)[axis].size; size > 0) dims[axis] = size;
    }
  }
}

Tensor prompts_of(const Search& search) {
  if (search.kind == ModelKind::gpt2) return search.input("input_ids");
  Tensor given = search.input("decoder_input_ids");
  if (search.kind == ModelKind::whisper && given.type() != ElementType::undefined) {
    check(given.rank() == 2 && given.shape()[0] == search.batch,
          "decoder_input_ids of shape {} do not fit a batch of {}", given.shape(), search.batch);
    return given;
  }
  const int64_t start = search.integer("decoder_start_token_id", -1);
  check(start >= 0, "decoder_start_token_id must be given");
  return filled({search.batch, 1}, start);
}

LanguageModel::LanguageModel(const Search& search, const Sequences& sequences, const Tensor& prompts)
    : search_(search),
      sequences_(sequences),
      decoder_(search.node.graph("decoder")),
      arguments_(arguments_for(decoder_)),
      results_(decoder_.outputs.size()),
      spare_caches_(results_.size()),
      end_of_caches_(position_of("past_sequence_length")) {
  const size_t inputs = decoder_.declared_inputs.size();
  while (
      first_cache_ < inputs &&
      has_word("position_ids attention_mask encoder_input_ids encoder_attention_mask encoder_hidden_states",
               decoder_.declared_inputs[first_cache_].name))
    ++first_cache_;
  check(results_.size() > 1 && first_cache_ + results_.size() - 1 <= end_of_caches_,
        "the decoder must return logits, and a present for each past");
  shares_buffers_ = end_of_caches_ < inputs;
  has_indirection_ = end_of_caches_ + 2 < inputs;
  if (has_indirection_) arguments_[end_of_caches_ + 1] = filled({1}, search.beams);
  search.kind == ModelKind::gpt2 ? start_decoder_only() : start_encoder(prompts);
}

LanguageModel::~LanguageModel() = default;

/// Padding has no position, even where a mask lets it be seen.
void LanguageModel::start_decoder_only() {
  const int64_t length = sequences_.length, width = search_.max_length;
  const int32_t* given = search_.integers("attention_mask", {search_.batch, length});
  positions_ = filled(sequences_.tokens.shape(), 0);
  mask_ = filled(sequences_.tokens.shape(), 1);
  for (int64_t row = 0; row < search_.rows; ++row) {
    int32_t position = 0;
    for (int64_t i = 0; i < width; ++i) {
      const bool counts = i >= length || sequences_.row(row)[i] != search_.pad_token;
      if (counts) static_cast<int32_t*>(positions_.data())[row * width + i] = position++;
      if (i >= length) continue;
      static_cast<int32_t*>(mask_.data())[row * width + i] =
          given ? given[row / search_.beams * length + i] : counts;
    }
  }
  const ValueInfo& past = decoder_.declared_inputs[first_cache_];
  const int64_t heads = declared_size(past, 5, 2), size = declared_size(past, 5, 4);
  check(heads > 0 && size > 0,
        "the decoder must declare '{}' as [2, batch, heads, length, size], with both numbers", past.name);
  start_caches({2, search_.rows, heads, 0, size}, past.type.element);
}

/// The encoder returns the caches of its output. If it has logits, it also takes the decoder's first step,
/// and returns its hidden states and the decoder's own caches before those.
void LanguageModel::start_encoder(const Tensor& prompts) {
  const Graph& encoder = search_.node.graph("encoder");
  const bool is_t5 = search_.kind == ModelKind::t5;
  const bool decodes = !encoder.outputs.empty() && encoder.declared_outputs[0].name == "logits";
  const size_t own_caches = results_.size() - 1, caches = end_of_caches_ - first_cache_;
  const size_t inputs = 1 + is_t5 + decodes, outputs = decodes ? 2 + caches : caches - own_caches;
  check(encoder.declared_inputs.size() == inputs && encoder.outputs.size() == outputs && outputs > 0,
        "for this decoder, the encoder must have {} inputs and {} outputs", inputs, outputs);

  std::vector<Value> arguments = arguments_for(encoder), results(outputs);
  const Tensor& input = (arguments[0] = search_.input("input_ids")).tensor();
  if (is_t5) {
    // Only padding on the left is masked, since the last token may have the same number.
    const int32_t* given = search_.integers("attention_mask", input.shape());
    const std::span<const int32_t> tokens = input.values<int32_t>();
    const std::span<int32_t> mask = (arguments[1] = filled(input.shape(), 0)).tensor().values<int32_t>();
    for (int64_t i = 0; i < input.size(); ++i)
      mask[i] =
          given ? given[i] : tokens[i] != search_.pad_token || (i % input.shape()[1] > 0 && mask[i - 1]);
    pass_on("encoder_input_ids", arguments[0]);
    pass_on("encoder_attention_mask", arguments[1]);
  }
  if (decodes) arguments[inputs - 1] = prompts;
  call(encoder, arguments, results);

  RowGather repeat{search_, sequences_.sources, search_.batch};
  for (size_t i = own_caches; i < caches; ++i) {
    Value& result = results[outputs - caches + i];
    arguments_[first_cache_ + i] = search_.beams == 1 ? result : Value(repeat(result.tensor()));
    result = {};
  }
  if (!decodes) {
    const Tensor& like = arguments_[first_cache_ + own_caches].tensor();
    check(like.rank() == 4, "the encoder's keys must have rank 4, not {}", like.rank());
    return start_caches(like.shape(), like.type());
  }
  pass_on("encoder_hidden_states", results[1]);
  results_[0] = std::move(results[0]);
  if (shares_buffers_) repeat.used = sequences_.length;
  for (size_t i = 0; i < own_caches; ++i) results_[1 + i] = repeat(results[2 + i].tensor());
}

void LanguageModel::start_caches(Shape shape, ElementType type) {
  check(type != ElementType::undefined && type != ElementType::string, "a cache cannot be of type {}", type);
  shape[shape.size() - 2] = shares_buffers_ ? search_.max_length : 0;
  for (size_t i = 1; i < results_.size(); ++i) {
    Tensor& cache = (results_[i] = Tensor(type, shape)).tensor();
    std::fill_n(static_cast<std::byte*>(cache.data()), cache.byte_size(), std::byte{});
  }
}

/// Moves either the caches or the table that tells where their tokens are.
void LanguageModel::follow_beams() {
  RowGather gather{search_, sequences_.sources, search_.rows};
  const int64_t used = sequences_.length - 1, width = search_.max_length;
  if (has_indirection_) {
    Value& argument = arguments_[end_of_caches_ + 2];
    const bool is_new = argument.kind() == ValueKind::none;
    const Shape shape{search_.rows, width};
    Tensor table = is_new ? filled(shape, 0) : gather(argument.tensor().reshaped(shape));
    for (int64_t row = 0; row < search_.rows; ++row) {
      auto* const beams = static_cast<int32_t*>(table.data()) + row * width;
      std::fill(beams + (is_new ? 0 : used), beams + width, static_cast<int32_t>(row % search_.beams));
    }
    argument = table.reshaped({search_.batch, search_.beams, width});
    return;
  }
  if (!sequences_.moved || search_.beams == 1) return;  // a lone beam moves only after it has ended
  gather.axis = search_.kind == ModelKind::gpt2;
  if (shares_buffers_) gather.used = used;
  for (size_t i = 1; i < results_.size(); ++i) {
    if (spare_caches_[i].kind() == ValueKind::none) spare_caches_[i] = Tensor();
    Value present = std::exchange(results_[i], gather(results_[i].tensor(), spare_caches_[i].tensor()));
    if (shares_buffers_) spare_caches_[i] = std::move(present);
  }
}

void LanguageModel::decode() {
  follow_beams();
  const int64_t length = sequences_.length;
  const bool is_first = length == sequences_.prompt_length, is_gpt2 = search_.kind == ModelKind::gpt2;
  const int64_t cached = is_first ? 0 : length - 1;
  // After an encoder, a decoder gets all tokens unless it declares that it takes one.
  const int64_t first = is_gpt2 || declared_size(decoder_.declared_inputs[0], 2, 1) == 1 ? cached : 0;
  arguments_[0] = columns(sequences_.tokens, first, length - first);
  if (is_gpt2) {
    check(first_cache_ == 3, "the decoder must take input_ids, position_ids and attention_mask");
    arguments_[1] = columns(positions_, first, length - first);
    arguments_[2] = columns(mask_, 0, length);
  }
  if (shares_buffers_) arguments_[end_of_caches_] = filled({1}, cached);
  for (size_t i = 1; i < results_.size(); ++i) {
    arguments_[first_cache_ + i - 1] = results_[i];
    if (!shares_buffers_) results_[i] = {};
  }
  const bool starts = is_first && is_gpt2 && search_.node.has("init_decoder");
  call(starts ? search_.node.graph("init_decoder") : decoder_, arguments_, results_);
}

Tensor& LanguageModel::next_logits() {
  const bool is_from_encoder = results_[0].kind() != ValueKind::none;
  if (!is_from_encoder) decode();
  const Tensor all = std::exchange(results_[0], {}).tensor();
  const Shape& shape = all.shape();
  const int64_t repeats = is_from_encoder ? search_.beams : 1, rows = search_.rows;
  check(all.rank() == 3 && shape[0] == rows / repeats && shape[1] > 0 && shape[2] > 0 &&
            (all.type() == ElementType::f32 || all.type() == ElementType::f16),
        "the logits must be [{}, length, vocabulary], not {}{}", rows / repeats, all.type(), shape);
  if (logits_.type() == ElementType::undefined) {
    const int64_t given = search_.integer("vocab_size", -1);
    logits_ = Tensor(ElementType::f32, {rows, given > 0 ? std::min(given, shape[2] + 1) : shape[2]});
  }
  const int64_t vocabulary = logits_.shape()[1];
  check(vocabulary <= shape[2], "{} logits are too few for the vocabulary", shape[2]);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t last = ((row / repeats + 1) * shape[1] - 1) * shape[2];
    convert(static_cast<float*>(logits_.data()) + row * vocabulary, ElementType::f32,
            static_cast<const std::byte*>(all.data()) + last * size_of(all.type()), all.type(), vocabulary);
  }
  return logits_;
}

std::vector<Value> LanguageModel::arguments_for(const Graph& graph) const {
  std::vector<Value> arguments(graph.inputs.size());
  size_t next = graph.declared_inputs.size();
  for (const Operand& capture : search_.binding.captures) arguments[next++] = search_.run.value(capture);
  return arguments;
}

void LanguageModel::call(const Graph& graph, std::span<const Value> arguments,
                         std::span<Value> results) const {
  check(graph.inputs.size() == arguments.size() && graph.outputs.size() == results.size(),
        "init_decoder must have the inputs and outputs of the decoder");
  for (size_t i = 0; i < graph.declared_inputs.size(); ++i) {
    const std::string& name = graph.declared_inputs[i].name;
    check(arguments[i].kind() == ValueKind::tensor, "the search has nothing for the subgraph's input '{}'",
          name);
    const Inferred& expected = graph.inputs[i]->inferred;
    const Tensor& given = arguments[i].tensor();
    check((expected.type == ElementType::undefined || expected.type == given.type()) &&
              (!expected.dims || may_equal(*expected.dims, to_dims(given.shape()))),
          "the subgraph's input '{}' is not declared to take {}{}", name, given.type(), given.shape());
  }
  search_.run.call(graph, arguments, results);
}

size_t LanguageModel::position_of(std::string_view name) const {
  size_t position = 0;
  while (position < decoder_.declared_inputs.size() && decoder_.declared_inputs[position].name != name)
    ++position;
  return position;
}

void LanguageModel::pass_on(std::string_view name, const Value& value) {
  const size_t position = position_of(name);
  if (position < first_cache_)
    arguments_[position] = RowGather{search_, sequences_.sources, search_.batch}(value.tensor());
}

}  // namespace lissom
