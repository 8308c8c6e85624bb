// ONNX's TypeProto and ValueInfoProto.
#pragma once

#include "format/protobuf.h"
#include "lissom/value.h"

namespace lissom {

/// A sparse tensor reads as a dense one, and an opaque type as undeclared.
ValueType decode_type(Bytes message, int depth = 0);
ValueInfo decode_value_info(Bytes message);

}  // namespace lissom
