// The slots of the tables in a .ort file, as ONNX Runtime's ort.fbs numbers them.
#pragma once

namespace lissom {

// clang-format off
struct FileSlot { enum { version, model, constraints = 3 }; };
struct ModelSlot { enum { ir_version, opsets, producer_name, producer_version, domain, version, description,
                          graph, graph_description, metadata }; };
struct PairSlot { enum { key, value }; };
struct GraphSlot { enum { initializers, values, nodes, node_count, links, inputs, outputs,
                          sparse_initializers }; };
struct NodeSlot { enum { name, domain = 2, since, index, type, is_compiled, provider, inputs, outputs,
                         attributes, input_counts, captures }; };
struct LinksSlot { enum { node, inputs, outputs }; };
struct AttributeSlot { enum { name, type = 2, real, integer, text, tensor, graph, reals, integers, texts }; };
struct TensorSlot { enum { name, shape = 2, type, raw, texts, external_offset }; };
struct SparseSlot { enum { values, indices, shape }; };
struct ValueSlot { enum { name, type = 2 }; };
struct TypeSlot { enum { kind = 1, content }; };
struct TensorTypeSlot { enum { element, shape }; };
struct DimensionSlot { enum { kind, size, name }; };
struct PortSlot { enum { is_output, index }; };
// clang-format on

}  // namespace lissom
