// ONNX's TensorProto and SparseTensorProto.
#pragma once

#include <memory>
#include <unordered_map>
#include <utility>

#include "format/external_data.h"
#include "format/named_graph.h"
#include "format/onnx/protobuf.h"
#include "format/tensor_storage.h"
#include "lissom/options.h"

namespace lissom {

/// Decodes the tensors of one model. Errors name the tensor.
class TensorDecoder {
 public:
  /// `file` is where the messages lie, or null if they do not outlive the reading.
  TensorDecoder(std::shared_ptr<const MappedFile> file, ExternalData external, const Options& options)
      : file_(std::move(file)), external_(std::move(external)), options_(options) {}

  NamedConstant dense(Bytes message);
  NamedConstant sparse(Bytes message);

 private:
  struct Fields;

  std::shared_ptr<Constant> decode(const Fields& fields, Bytes message);
  std::shared_ptr<Constant> decode_external(ElementType type, const Fields& fields);

  std::shared_ptr<const MappedFile> file_;
  ExternalData external_;
  const Options& options_;
  /// Exporters repeat a few short lists of sizes thousands of times. These are decoded once, and shared.
  std::unordered_map<std::string_view, NamedConstant> short_lists_;
  uint64_t dense_budget_ = max_dense_bytes;
};

/// Decodes a StringStringEntryProto.
std::pair<std::string_view, std::string_view> decode_entry(Bytes message);

}  // namespace lissom
