#pragma once

#include <stdexcept>
#include <string>

namespace lissom {

/// Why a call failed. The numbers are ONNX Runtime's.
enum class ErrorCode {
  fail = 1,
  invalid_argument = 2,
  no_such_file = 3,
  runtime_exception = 6,
  invalid_protobuf = 7,
  not_implemented = 9,
  invalid_graph = 10,
};

/// The one exception that Lissom throws, besides std::bad_alloc.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace lissom
