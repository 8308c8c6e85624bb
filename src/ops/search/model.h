// The subgraphs of a search as one language model, which turns sequences into logits.
#pragma once

#include <vector>

#include "ops/search/search.h"

namespace lissom {

/// Gives the inputs of a search's subgraph what it declares of them and every call will be held to: the type,
/// the rank, and the number and size of a cache's heads.
void describe_search_inputs(Graph& subgraph);

/// [batch, length]: the tokens that the decoder starts from.
Tensor prompts_of(const Search& search);

/// The decoder takes its tokens, the inputs that it names, its own caches, and those of the encoder's output.
/// If `past_sequence_length` follows, its own caches have room for max_length and are updated in place; it
/// may then also take the number of beams and a table of the beam that holds each token. It returns logits
/// and its own caches.
class LanguageModel {
 public:
  /// Runs the encoder, if there is one.
  LanguageModel(const Search& search, const Sequences& sequences, const Tensor& prompts);
  ~LanguageModel();

  /// [rows, vocabulary] in f32, for the token after the sequences. They must have grown by one since the last
  /// call. The caller may change it.
  Tensor& next_logits();

 private:
  void start_decoder_only();
  void start_encoder(const Tensor& prompts);
  void start_caches(Shape shape, ElementType type);
  void follow_beams();
  void decode();

  /// The declared inputs, which are unset, and the captures.
  std::vector<Value> arguments_for(const Graph& graph) const;
  void call(const Graph& graph, std::span<const Value> arguments, std::span<Value> results) const;
  /// That of a decoder's input, or the number of its inputs.
  size_t position_of(std::string_view name) const;
  /// Repeats each entry of the batch for its beams, if the decoder has such an input.
  void pass_on(std::string_view name, const Value& value);

  const Search& search_;
  const Sequences& sequences_;
  const Graph& decoder_;
  std::vector<Value> arguments_, results_;
  std::vector<Value> spare_caches_;
  size_t first_cache_ = 1, end_of_caches_;
  bool shares_buffers_, has_indirection_;
  Tensor positions_, mask_;  // [rows, max_length], without an encoder
  Tensor logits_;
};

}  // namespace lissom
