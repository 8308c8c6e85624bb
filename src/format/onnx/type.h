// ONNX's TypeProto and ValueInfoProto.
#pragma once

#include "format/onnx/protobuf.h"
#include "lissom/options.h"
#include "lissom/value.h"

namespace lissom {

/// An opaque type reads as undeclared.
ValueType decode_type(Bytes message, const NamedSizes& denoted = {}, int depth = 0);
/// A dimension whose denotation is listed in `denoted` gets that size.
ValueInfo decode_value_info(Bytes message, const NamedSizes& denoted = {});

}  // namespace lissom
