"""The smallest models that the search operators take, each as the attributes of a node."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_APPEND = """
    present_0 = Concat<axis = 3>(past_0, fresh)
    valid = Identity(present_0)
"""
_OVERWRITE = """
    start = Cast<to = 7>(past_sequence_length)
    end = Shape<start = 1>(attention_mask)
    first = Squeeze(start)
    last = Squeeze(end)
    step = Squeeze(one)
    steps = Range(first, last, step)
    column = Unsqueeze(steps, one)
    shape = Shape(fresh)
    places = Expand(column, shape)
    present_0 = ScatterElements<axis = 3>(past_0, places, fresh)
    valid = Slice(present_0, zero, end, three)
"""


def summing_decoder(logits, shares_buffers=False):
    """Caches its tokens. Their sum, modulo the number of rows, picks the row of `logits` for the next one."""
    logits = np.float32(logits)
    graph = onnx.parser.parse_graph(f"""
        decoder (int32[rows, length] input_ids, int32[rows, length] position_ids,
                 int32[rows, total] attention_mask,
                 float[2, rows, 1, past, 1] past_0 {", int32[1] past_sequence_length" * shares_buffers})
            => (float[rows, 1, {logits.shape[1]}] logits, float[2, rows, 1, present, 1] present_0)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] three = {{3}}, int64[3] others = {{0, 2, 4}},
         int64[3] summed = {{0, 3, 4}}, int64 count = {{{len(logits)}}}>
        {{
            reals = Cast<to = 1>(input_ids)
            half = Unsqueeze(reals, others)
            fresh = Concat<axis = 0>(half, half)
            {_OVERWRITE if shares_buffers else _APPEND}
            keys = Slice(valid, zero, one)
            sums = ReduceSum<keepdims = 0>(keys, summed)
            whole = Cast<to = 7>(sums)
            row = Mod(whole, count)
            logits = Gather(table, row)
        }}""")
    graph.initializer.append(numpy_helper.from_array(logits, "table"))
    return {"decoder": graph}


def constant_translator(first_logits, later_logits):
    """An encoder that also takes the first step, and a decoder, for one sequence."""

    def caches(tense, *kinds):
        return [f"{tense}_{part}_{kind}_0" for kind in kinds for part in ("key", "value")]

    def subgraph(inputs, pasts, logits, presents):
        values = {"logits": np.float32([[logits]])} | {
            name: np.zeros([1] * rank, np.float32) for name, rank in presents
        }
        return helper.make_graph(
            [
                helper.make_node("Constant", [], [name], value=numpy_helper.from_array(x))
                for name, x in values.items()
            ],
            inputs[0],
            [helper.make_tensor_value_info(name, TensorProto.INT32, [1, 1]) for name in inputs]
            + [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1] * 4) for name in pasts],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in values.items()],
        )

    presents = [(name, 4) for name in caches("present", "self", "cross")]
    inputs = ["encoder_input_ids", "encoder_attention_mask", "decoder_input_ids"]
    return {
        "model_type": 1,
        "decoder_start_token_id": 0,
        "encoder": subgraph(inputs, [], first_logits, [("encoder_hidden_states", 3), *presents]),
        "decoder": subgraph(
            ["input_ids", inputs[1]], caches("past", "self", "cross"), later_logits, presents[:2]
        ),
    }
