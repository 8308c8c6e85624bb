"""The plain bugs of ONNX Runtime, where Lissom does not give its answer. This is the only such list.

A bug belongs here if ORT contradicts both ONNX's text and the framework that the operator comes from, or
reads memory that is not its own. Each entry's example is tested: Lissom must be right, and ORT still wrong.
docs/migration.md sums the list up for users, and must name each operator.
"""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import tensor_dtype_to_np_dtype

from differential.case import Case
from support.decoders import constant_translator, summing_decoder
from support.values import Seq


class Bug(NamedTuple):
    name: str
    operators: str
    """Qualified names, separated by spaces."""
    reason: str
    applies: Callable[[Case], bool]
    """As narrow as can be. It is asked only about cases on which the engines differ."""
    example: Case
    right: list | str
    """The example's outputs, or a regular expression for the error that Lissom raises."""

    def covers(self, case):
        """A case too odd for the predicate to read is a finding, and must not end a hunt."""
        try:
            return case.op in self.operators.split() and bool(self.applies(case))
        except (AttributeError, IndexError, KeyError, TypeError, ValueError):
            return False


# Plain tensor operators


def _reals(case, position=0):
    return case.input(position).astype(float)


def _is_of(case, *names):
    return case.input(0).dtype.name in names


def _outgrows_a_double(case):
    magnitudes = np.abs(_reals(case))
    bound = {"ReduceProd": np.maximum(magnitudes, 1).prod, "ReduceSumSquare": (magnitudes**2).sum}
    with np.errstate(over="ignore"):
        return _is_of(case, "int64", "uint64") and bound.get(case.op, magnitudes.sum)() >= 2**53


def _outgrows_a_float(case):
    magnitudes = np.abs(_reals(case))
    limit = 2**24 if "int" in case.input(0).dtype.name else float(np.finfo(np.float32).max)
    return np.any((magnitudes > limit) & np.isfinite(magnitudes))


def _power_is_too_long(case):
    limit = {"int32": 2**31, "int64": 2**53}.get(case.input(0).dtype.name)
    with np.errstate(all="ignore"):
        base, exponent = np.abs(_reals(case)), _reals(case, 1)
        return limit and (np.any(base**exponent >= limit) or np.any(np.abs(exponent) >= 2**53))


def _has_a_group_without_spread(case):
    x = _reals(case)
    listed = case.attributes.get("axes", [0, 2, 3, *[1] * case.attributes.get("across_channels", 0)])
    axes = {axis % x.ndim for axis in listed if -x.ndim <= axis < x.ndim} if isinstance(listed, list) else ()
    return np.any(x.var(tuple(axes)) == 0)


def _pieces(case):
    return case.inputs if case.op == "Concat" else case.input(0)


def _starts_with_a_lesser_empty_piece(case):
    first, *others = _pieces(case)
    return not any(piece.size for piece in _pieces(case)) and any(x.ndim > first.ndim for x in others)


def _leaves_a_gap(case):
    pieces = _pieces(case)
    axis, stacks = case.attributes["axis"], case.attributes.get("new_axis")
    empty = [piece for piece in pieces if not piece.size]
    if axis < 0 and len(empty) < len(pieces):
        axis += next(piece.ndim for piece in pieces if piece.size)
    if len(empty) == len(pieces) and (stacks or np.prod(np.delete(pieces[0].shape, axis)) == 0):
        return False
    return any(stacks or piece.shape[axis:][:1] != (0,) for piece in empty)


def _has_other_bins(case):
    axis = case.attributes.get("axis", 1 if case.opset < 20 else -2)
    bins = case.input(0).shape[axis if case.input(2) is None else case.input(2).item()]
    half_inverse = case.attributes.get("inverse") and case.attributes.get("onesided")
    return half_inverse and case.input(1) is not None and bins != case.input(1).item() // 2 + 1


def _target_type(case):
    return case.input(1).dtype if case.op == "CastLike" else tensor_dtype_to_np_dtype(case.attributes["to"])


def _rounds_twice_to_a_power(case):
    if _target_type(case).name != "float8_e8m0fnu" or "int" not in case.input(0).dtype.name:
        return False
    return np.any(np.abs(_reals(case)) > 2**24)


def _casts_floats_to(case, *names):
    """The target type, if it is one of these."""
    target = _target_type(case)
    return target if target.name in names and "float" in case.input(0).dtype.name else None


def _casts_minus_zero_to_bool(case):
    is_small = case.input(0).itemsize == 1 and _casts_floats_to(case, "bool") is not None
    return is_small and np.any((_reals(case) == 0) & np.signbit(_reals(case)))


def _overflows_a_nibble(case):
    if (target := _casts_floats_to(case, "int4", "uint4", "int2", "uint2")) is None:
        return False
    limits = ml_dtypes.iinfo(target)
    return np.any((_reals(case) <= limits.min - 0.5) | (_reals(case) >= limits.max + 0.5))


def _overflows_a_uint32(case):
    if case.op.endswith("Window"):  # whose one element, if it is symmetric, is NaN
        return case.attributes.get("output_datatype") == TensorProto.UINT32 and case.input(0).item() == 1
    inside = (_reals(case) >= -(2**31)) & (_reals(case) < 2**32) if not _is_of(case, "object") else True
    return _casts_floats_to(case, "uint32") is not None and not np.all(inside)


_ANY_HALVES = onnx.helper.make_tensor_type_proto(TensorProto.FLOAT16, None)

TENSOR_BUGS = [
    Bug(
        "rows of strings",
        "Gather",
        "Of each slice of strings, only the first string is copied.",
        lambda case: (
            _is_of(case, "object")
            and np.prod(case.input(0).shape[case.attributes.get("axis", 0) % case.input(0).ndim + 1 :]) > 1
        ),
        Case("Gather", 13, [[["a", "b"], ["c", "d"]], [1]]),
        [[["c", "d"]]],
    ),
    Bug(
        "extremes with NaN",
        "ReduceMax ReduceMin Hardmax ReduceLogSumExp",
        "A NaN is kept or dropped by its place in a vector register, or in a sum beside infinity.",
        lambda case: (
            np.isnan(_reals(case)).any() and (case.op != "ReduceLogSumExp" or np.inf in _reals(case))
        ),
        Case("ReduceMax", 13, [[1, np.nan, 2]]),
        [[np.nan]],
    ),
    Bug(
        "position of an extreme beside NaN",
        "ArgMax ArgMin",
        "In a tensor that is one line, a NaN may win, or hide the numbers in its lane of the registers.",
        lambda case: (
            np.isnan(_reals(case)).any()
            and case.input(0).size == case.input(0).shape[case.attributes.get("axis", 0)]
            and case.input(0).size >= (4 if _is_of(case, "float64") else 8)
            and not case.attributes.get("select_last_index")
        ),
        Case("ArgMax", 13, [np.float32([0, 0, 0, 0, 0, np.nan, 0, 9, *[0] * 7, 1, 0])]),
        [[7]],
    ),
    Bug(
        "class weights of two axes",
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        "Rows of the weights are taken for classes, and broadcast against the losses. PyTorch refuses them.",
        lambda case: case.input(2) is not None and case.input(2).ndim > 1,
        Case("SoftmaxCrossEntropyLoss", 13, [[[1.0, 2.0]], [0], [[3.0, 4.0]]], fixed=False),
        "weights have the shape",
    ),
    Bug(
        "NaN scattered over",
        "ScatterElements ScatterND",
        "With the reduction min or max, a NaN is replaced by the next update.",
        lambda case: (
            case.attributes.get("reduction") in ("min", "max")
            and any(np.isnan(_reals(case, position)).any() for position in (0, 2))
        ),
        Case("ScatterND", 18, [[np.nan], [[0]], [2.0]], {"reduction": "min"}),
        [[np.nan]],
    ),
    Bug(
        "long integers summed as doubles",
        "ReduceSum ReduceMean ReduceProd ReduceL1 ReduceSumSquare",
        "Sums and products of 64-bit integers are rounded beyond 2^53.",
        _outgrows_a_double,
        Case("ReduceSum", 13, [[2**53, 1]]),
        [[2**53 + 1]],
    ),
    Bug(
        "integer powers as doubles",
        "Pow",
        "Powers are rounded beyond 2^53, and whether an overflow wraps depends on the inputs' shapes.",
        _power_is_too_long,
        Case("Pow", 15, [[3, 2], [39, 1]]),
        [[3**39, 2]],
    ),
    Bug(
        "truncated exponentials",
        "ReduceLogSumExp",
        "For integers, each exponential is truncated before the sum, so only the largest elements count.",
        lambda case: "int" in case.input(0).dtype.name and case.input(0).size > 1,
        Case("ReduceLogSumExp", 13, [[3, 3, 2, 2, 2, 2]]),
        [[4]],
    ),
    Bug(
        "no epsilon",
        "MeanVarianceNormalization",
        "Equal values give NaN, since nothing is added to the deviation.",
        _has_a_group_without_spread,
        Case("MeanVarianceNormalization", 13, [[2.0, 2.0]], {"axes": [0]}),
        [[0.0, 0.0]],
    ),
    Bug(
        "gap for an empty piece",
        "Concat ConcatFromSequence",
        "An empty piece of other sizes gets room along the axis, which stays unwritten.",
        _leaves_a_gap,
        Case("Concat", 13, [[["a"]], np.empty((1, 0), object)], {"axis": 0}, fixed=False),
        "sizes off the joined axis",
    ),
    Bug(
        "rank of empty pieces",
        "Concat ConcatFromSequence",
        "If all pieces are empty, the result has the first one's rank. PyTorch passes over an empty list.",
        _starts_with_a_lesser_empty_piece,
        Case("ConcatFromSequence", 13, [Seq([np.float32([]), np.zeros((0, 3), np.float32)])], {"axis": 0}),
        [np.zeros((0, 3), np.float32)],
    ),
    Bug(
        "padded half spectrum",
        "DFT",
        "Where dft_length asks for other bins than are given, the mirror images are misplaced.",
        _has_other_bins,
        Case("DFT", 17, [[[[0.0, 0.0], [2.0, 0.0]]], 4], {"inverse": 1, "onesided": 1}, atol=1e-6),
        [[[[1.0], [0.0], [-1.0], [0.0]]]],
    ),
    Bug(
        "range as a column",
        "Range",
        "In 16 bits, a start of the shape [1] gives a column. The other types give a vector.",
        lambda case: (
            case.input(0).itemsize == 2 and "float" in case.input(0).dtype.name and case.input(0).ndim
        ),
        Case("Range", 28, [np.float16([0]), np.float16(2), np.float16(1)], input_types={"x0": _ANY_HALVES}),
        [np.float16([0, 1])],
    ),
    Bug(
        "NaN equal to all",
        "Unique",
        "A NaN is taken for whichever value it is compared with first.",
        lambda case: "float" in case.input(0).dtype.name and np.isnan(_reals(case)).any(),
        Case("Unique", 11, [[np.nan, 1.0]], {"sorted": 0}),
        [[np.nan, 1.0]],
    ),
    Bug(
        "softplus of large halves",
        "Softplus",
        "For float16 it computes log(1 + exp(x)) as written, which overflows.",
        lambda case: _is_of(case, "float16") and np.any(_reals(case) > 88),
        Case("Softplus", 18, [np.float16([100])]),
        [np.float16([100])],
    ),
    Bug(
        "floats beyond four bits",
        "Cast CastLike",
        "A float that an integer of 2 or 4 bits cannot hold wraps around. ONNX's node cases ask for 0.",
        _overflows_a_nibble,
        Case("Cast", 21, [[9.0, 3.0]], {"to": TensorProto.INT4}),
        [np.array([0, 3], ml_dtypes.int4)],
    ),
    Bug(
        "floats beyond uint32",
        "Cast CastLike BlackmanWindow HammingWindow HannWindow",
        "What becomes of NaN, or of a float that uint32 cannot hold, depends on its place in the tensor.",
        _overflows_a_uint32,
        Case("Cast", 21, [[np.nan] * 5], {"to": TensorProto.UINT32}),
        [np.uint32([2**31] * 5)],
    ),
    Bug(
        "NaN for an overflow",
        "Cast CastLike",
        "Without saturation, a number just below 65536 becomes NaN in float8e5m2, and not infinity.",
        lambda case: (
            case.attributes.get("saturate") == 0
            and _target_type(case).name == "float8_e5m2"
            and np.any((np.abs(_reals(case)) >= 61440) & (np.abs(_reals(case)) < 65536))
        ),
        Case("Cast", 21, [[-64934.5]], {"to": TensorProto.FLOAT8E5M2, "saturate": 0}),
        [np.array([-np.inf], ml_dtypes.float8_e5m2)],
    ),
    Bug(
        "no NaN for an overflow",
        "Cast CastLike",
        "Without saturation, a number from 480 up to 496 becomes 448 in float8e4m3fn, and not NaN.",
        lambda case: (
            case.attributes.get("saturate") == 0
            and _target_type(case).name == "float8_e4m3fn"
            and np.any((np.abs(_reals(case)) >= 480) & (np.abs(_reals(case)) < 496))
        ),
        Case("Cast", 21, [[490.0]], {"to": TensorProto.FLOAT8E4M3FN, "saturate": 0}),
        [np.array([np.nan], ml_dtypes.float8_e4m3fn)],
    ),
    Bug(
        "minus zero as true",
        "Cast CastLike",
        "The minus zero of an 8-bit float becomes true.",
        _casts_minus_zero_to_bool,
        Case("Cast", 21, [np.array([-0.0], ml_dtypes.float8_e5m2)], {"to": TensorProto.BOOL}),
        [[False]],
    ),
    Bug(
        "powers of two by way of float",
        "Cast CastLike",
        "An integer is first rounded to the nearest float, so that rounding down may give a greater one.",
        _rounds_twice_to_a_power,
        Case("Cast", 24, [np.uint32([2**32 - 1])], {"to": TensorProto.FLOAT8E8M0, "round_mode": "down"}),
        [np.array([2**31], ml_dtypes.float8_e8m0fnu)],
    ),
    Bug(
        "forgotten round_mode",
        "CastLike",
        "It always rounds up to a power of two.",
        lambda case: (
            case.input(1).dtype.name == "float8_e8m0fnu" and case.attributes.get("round_mode", "up") != "up"
        ),
        Case("CastLike", 24, [[3.0], np.ones(1, ml_dtypes.float8_e8m0fnu)], {"round_mode": "down"}),
        [np.array([2], ml_dtypes.float8_e8m0fnu)],
    ),
    Bug(
        "window of two axes",
        "STFT",
        "The size of the window's first axis is taken for its length.",
        lambda case: case.input(2) is not None and case.input(2).ndim > 1,
        Case("STFT", 17, [[[[1.0], [2.0]]], 1, [[1.0, 1.0]]]),
        "window must have rank 1",
    ),
    Bug(
        "large numbers shrunk as floats",
        "Shrink",
        "Integers are rounded to 24 bits, and a double beyond the range of float becomes infinite.",
        _outgrows_a_float,
        Case("Shrink", 9, [np.int32([2**24 + 1])]),
        [np.int32([2**24 + 1])],
    ),
    Bug(
        "halves divided by zero",
        "Celu",
        "With an alpha of 0, positive halves pass, where ONNX's formula and the kernels for floats give NaN.",
        lambda case: case.input(0).itemsize == 2 and case.attributes.get("alpha") == 0,
        Case("Celu", 28, [np.float16([1])], {"alpha": 0.0}),
        [np.float16([np.nan])],
    ),
    Bug(
        "NaN lost in a sum",
        "LogSoftmax",
        "For doubles, a sum of NaN counts as 1e-20, so the other logarithms of its row come out positive.",
        lambda case: _is_of(case, "float64") and not np.all(_reals(case) < np.inf),
        Case("LogSoftmax", 13, [np.float64([1, np.inf, 2])]),
        [np.float64([np.nan] * 3)],
    ),
    Bug(
        "statistics of mixed types",
        "LayerNormalization",
        "If the scale has another type than the input, the statistics lose their axes of size 1.",
        lambda case: case.input(0).dtype != case.input(1).dtype and any(case.outputs[1:]),
        Case("LayerNormalization", 11, [np.float16([0, 2]), [1.0, 1.0]], {"axis": 0, "epsilon": 0.0}, 2),
        [[-1.0, 1.0], [1.0]],
    ),
]

# Windows, images, recurrent cells, quantisation and attention


def _line(*values, dtype=np.float32):
    """One channel of an image with one axis."""
    return np.array([[values]], dtype)


def _is_dilated(case):
    return any(step > 1 for step in case.attributes.get("dilations", []))


def _crops_an_axis_of_equal_size(case):
    if case.attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        return False
    shape = np.take(case.input(0).shape, case.attributes.get("axes", range(case.input(0).ndim)))
    by_sizes = case.input(3) is not None and case.input(3).size
    sizes = case.input(3).ravel() if by_sizes else np.floor(shape * case.input(2).ravel())
    starts, ends = case.input(1).reshape(2, -1)
    policy = case.attributes.get("keep_aspect_ratio_policy", "stretch")
    if keeps_ratio := by_sizes and policy != "stretch":
        sizes = np.floor(shape * (min if policy == "not_larger" else max)(sizes / shape) + 0.5)
    return any((sizes == shape) & ((starts != 0) | (ends != 1) | keeps_ratio))


def _extrapolates_filtered_pixels(case):
    """With the channels last, so that the second axis is resized."""
    filters = case.attributes.get("mode") == "cubic" or case.attributes.get("antialias")
    crops = case.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if not filters or not crops or case.input(0).ndim != 4:
        return False
    axes = [axis % 4 for axis in case.attributes.get("axes", range(4))]
    by_sizes = case.input(3) is not None and case.input(3).size
    factors = (
        case.input(3).ravel() / np.take(case.input(0).shape, axes) if by_sizes else case.input(2).ravel()
    )
    return dict(zip(axes, factors, strict=True)).get(1, 1) != 1 and np.any(abs(case.input(1) - 0.5) > 0.5)


def _lacks_a_parameter(case):
    names = case.attributes.get("activations", [])
    alphas, betas = (name not in case.attributes for name in ("activation_alpha", "activation_beta"))
    return (alphas and {"Affine", "ThresholdedRelu", "ScaledTanh"} & {*names}) or (
        betas and "ScaledTanh" in names
    )


def _scales_the_bias(case):
    *scales, bias = map(case.input, (2, 4) if "Dynamic" in case.op else (2, 3, 6))
    b = case.input(1).shape
    fused = [(), (1,), (*b[:-2], 1, b[-1]), *[b[-1:]] * (len(b) == 2)]
    spread = [scale.shape not in fused[:2] for scale in scales]
    is_late = len(scales) == 2 and spread[0] and (spread[1] or scales[0].shape[-1] == 1)
    return bias is not None and (is_late or any(scale.shape not in fused for scale in scales))


def _softmax_steps(case):
    return 1 / case.input(3).ravel()[0]


def _has_constant_nibbles(case):
    return case.attributes.get("expert_weight_bits", 4) == 4 and {"x2", "x5"} & case.constants


def _one_expert(weights, scales, zero_points):
    """From [1, 2] through four values, of which the second projection keeps the first two."""
    keeps = np.uint8([0x89, 0x88, 0x98, 0x88]).reshape(1, 2 * weights.shape[2], -1)
    inputs = [[[1.0, 2.0]], [[0.0]], weights, scales, None, keeps, [[1.0, 1.0]], *[None] * 4, zero_points]
    return Case("com.microsoft::QMoE", 1, inputs, {"activation_type": "identity"}, constants={"x2", "x5"})


def _tokens(*values):
    """One sequence with one head."""
    return np.repeat(np.float32(values), 8).reshape(1, -1, 8)


def _shares_a_bias_between_beams(case):
    batch, heads = case.input(4 if "Masked" in case.op else 5).shape[:2]
    beams = case.input(9).shape[1]
    return batch > 1 and (heads == 1 or beams > 1)


def _search(op, model, inputs, batch=1, **attributes):
    """From the token 0, in a vocabulary that ends with the end token."""
    attributes |= model | {"eos_token_id": 3, "pad_token_id": 3}
    sequences = onnx.helper.make_tensor_type_proto(TensorProto.INT32, None)
    return Case(
        f"com.microsoft::{op}", 1, [np.int32([[0]] * batch), *inputs], attributes, output_types={0: sequences}
    )


_ONE_GROUP = {"num_heads": 1, "kv_num_heads": 1}
_ONE_HEAD = np.ones((1, 1, 2, 1), np.float32)
_CROP = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
_HALF, _ZERO = np.array(0.5, np.float32), np.array(0, np.uint8)

NETWORK_BUGS = [
    Bug(
        "dilated SAME pools",
        "MaxPool AveragePool LpPool com.microsoft::NhwcMaxPool com.microsoft.nchwc::AveragePool "
        "com.microsoft.nchwc::MaxPool",
        "SAME pads as if the window were not dilated, so the output is too small.",
        lambda case: _is_dilated(case) and case.attributes.get("auto_pad", "").startswith("SAME"),
        Case(
            "MaxPool", 12, [_line(1, 2, 3)], {"kernel_shape": [2], "dilations": [2], "auto_pad": "SAME_UPPER"}
        ),
        [_line(2, 3, 2)],
    ),
    Bug(
        "overhang of dilated averages",
        "AveragePool",
        "What ceil_mode lets a dilated window hang over is not counted. ONNX's node case counts it.",
        lambda case: (
            _is_dilated(case)
            and case.attributes.get("ceil_mode")
            and case.attributes.get("count_include_pad")
        ),
        Case(
            "AveragePool",
            19,
            [_line(3, 6, 9, 12)],
            {"kernel_shape": [2], "strides": [2], "dilations": [2], "ceil_mode": 1, "count_include_pad": 1},
        ),
        [_line(6, 4.5)],
    ),
    Bug(
        "blocked averages of nothing",
        "com.microsoft.nchwc::AveragePool",
        "A dilated window that misses the image gives NaN. The AveragePool that the node replaces gives 0.",
        lambda case: (
            not case.attributes.get("count_include_pad")
            and np.any(np.greater(case.attributes["dilations"], case.input(0).shape[2:]))
        ),
        Case(
            "com.microsoft.nchwc::AveragePool",
            1,
            [np.ones((1, 16, 1, 1), np.float32)],
            {"kernel_shape": [1, 2], "dilations": [1, 2], "pads": [0, 1, 0, 1]},
        ),
        [np.zeros((1, 16, 1, 1), np.float32)],
    ),
    Bug(
        "maxima of NaN and minus infinity",
        "MaxPool com.microsoft.nchwc::MaxPool",
        "A NaN is kept or dropped by its place in the window, and minus infinity may become a finite number.",
        lambda case: not np.all(case.input(0).astype(float) > -np.inf),
        Case("MaxPool", 12, [_line(1, np.nan, -np.inf, -np.inf)], {"kernel_shape": [2], "strides": [2]}),
        [_line(np.nan, -np.inf)],
    ),
    Bug(
        "dilated columns",
        "Col2Im",
        "With other than two spatial axes, a dilated block is taken to have as many rows as it spans.",
        lambda case: _is_dilated(case) and case.input(1).size != 2,
        Case("Col2Im", 18, [np.float32([[[1], [2], [3], [4]]]), [3], [2]], {"dilations": [2]}),
        [np.float32([[[1, 0, 2], [3, 0, 4]]])],
    ),
    Bug(
        "crops that keep a size",
        "Resize",
        "The region of interest is ignored along an axis whose size stays.",
        _crops_an_axis_of_equal_size,
        Case("Resize", 13, [np.float32([[0, 4]]), np.float32([0, 0, 1, 0.5]), None, [1, 2]], _CROP),
        [np.float32([[0, 2]])],
    ),
    Bug(
        "extrapolation with the channels last",
        "Resize",
        "With antialiasing or cubic mode, the extrapolation_value is placed as if the channels came first.",
        _extrapolates_filtered_pixels,
        Case(
            "Resize",
            13,
            [np.ones((1, 2, 2, 2), np.float32), np.float32([0, 0, -0.25, 0, 1, 1, 1, 1]), None, [1, 3, 3, 2]],
            _CROP | {"mode": "cubic"},
        ),
        [np.tile(np.float32([[0], [1], [1]]), (1, 3, 1, 2))],
    ),
    Bug(
        "negative axes of Resize",
        "Resize",
        "The region of interest and keep_aspect_ratio_policy do not count a negative axis from the end.",
        lambda case: (
            min(case.attributes.get("axes", [0])) < 0
            and (
                case.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch"
                or case.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
            )
        ),
        Case(
            "Resize",
            18,
            [np.float32([[1, 2]]), None, None, [2, 2]],
            {"axes": [0, -1], "keep_aspect_ratio_policy": "not_smaller"},
        ),
        [np.float32([[1, 1, 2, 2]] * 2)],
    ),
    Bug(
        "filtered int8",
        "Resize",
        "Antialiasing and cubic filters clamp int8 to the range of uint8.",
        lambda case: (
            case.input(0).dtype == np.int8
            and (case.attributes.get("antialias") or case.attributes.get("mode") == "cubic")
        ),
        Case("Resize", 18, [np.int8([[-4, -8]]), None, None, [1, 1]], {"mode": "linear", "antialias": 1}),
        [np.int8([[-6]])],
    ),
    Bug(
        "default parameters of gates",
        "RNN GRU LSTM com.microsoft::DynamicQuantizeLSTM com.microsoft::AttnLSTM",
        "Affine, ThresholdedRelu and ScaledTanh take 0 for a parameter that is not given, and not 1.",
        _lacks_a_parameter,
        Case(
            "GRU",
            14,
            [_line(1), np.float32([[[0], [0], [2]]]), np.zeros((1, 3, 1), np.float32)],
            {"hidden_size": 1, "activations": ["Sigmoid", "Affine"]},
        ),
        [_line(1)[None]],
    ),
    Bug(
        "quantised products of no terms",
        "QLinearMatMul com.microsoft::QGemm com.microsoft::DynamicQuantizeMatMul "
        "com.microsoft::MatMulIntegerToFloat",
        "With a depth of 0, the output is not written.",
        lambda case: case.input(0).size == 0,
        Case(
            "QLinearMatMul",
            10,
            [
                np.zeros((4, 0), np.uint8),
                _HALF,
                _ZERO,
                np.zeros((0, 4), np.uint8),
                _HALF,
                _ZERO,
                _HALF,
                np.uint8(7),
            ],
        ),
        [np.full((4, 4), 7, np.uint8)],
    ),
    Bug(
        "scaled bias",
        "com.microsoft::DynamicQuantizeMatMul com.microsoft::MatMulIntegerToFloat",
        "Unless the scales are one value, and one or one for each column, the bias is scaled too.",
        _scales_the_bias,
        Case(
            "com.microsoft::DynamicQuantizeMatMul",
            1,
            [[[0.0]], np.uint8([[1, 1]]), [[0.5]], _ZERO, [2.0, 4.0]],
        ),
        [np.float32([[2, 4]])],
    ),
    Bug(
        "softmax in whole steps",
        "com.microsoft::QLinearSoftmax",
        "It multiplies by the reciprocal of y_scale, rounded down to a whole number.",
        lambda case: _softmax_steps(case) % 1 != 0,
        Case(
            "com.microsoft::QLinearSoftmax", 1, [np.uint8([0]), _HALF, _ZERO, 1 / 255, _ZERO], {"opset": 13}
        ),
        [np.uint8([255])],
    ),
    Bug(
        "zero points of regrouped weights",
        "com.microsoft::MatMulNBits",
        "With g_idx, packed zero points are ignored, and codes of other than 4 bits are misread.",
        lambda case: (
            case.input(4) is not None
            and (
                case.attributes.get("bits", 4) != 4
                or (case.input(3) is not None and case.input(3).dtype == np.uint8)
            )
        ),
        Case(
            "com.microsoft::MatMulNBits",
            1,
            [
                np.ones(16, np.float32),
                np.zeros((1, 1, 8), np.uint8),
                [1.0],
                np.uint8([1]),
                np.zeros(16, np.int32),
            ],
            {"K": 16, "N": 1, "block_size": 16},
        ),
        [[-16.0]],
    ),
    Bug(
        "weights that are not transposed",
        "com.microsoft::MatMulBnb4",
        "The weights are transposed even if transB is 0.",
        lambda case: case.attributes.get("transB") == 0,
        Case(
            "com.microsoft::MatMulBnb4",
            1,
            [np.float32([[1, 0]]), np.uint8([0x7F, 0x77]), [1.0]],
            {"K": 2, "N": 2, "block_size": 16, "quant_type": 1, "transB": 0},
        ),
        [np.float32([[0, 1]])],
    ),
    Bug(
        "constant experts in the older shape",
        "com.microsoft::QMoE",
        "Constant weights of 4 bits are misread if they have the shape of the transposed matrices.",
        lambda case: _has_constant_nibbles(case) and case.input(2).shape[1] != case.input(3).shape[1],
        _one_expert(np.uint8([[[0x98, 0x88], [0x88, 0x88]]]), np.ones((1, 4), np.float32), None),
        [np.float32([[2, 0]])],
    ),
    Bug(
        "zero points beside a column of scales",
        "com.microsoft::QMoE",
        "Beside constant weights of 4 bits and scales [E, N, 1], zero points are read as for blocks.",
        lambda case: (
            _has_constant_nibbles(case)
            and any(
                case.input(z).ndim < case.input(s).ndim
                for s, z in [(3, 11), (6, 12)]
                if case.input(z) is not None
            )
        ),
        _one_expert(np.uint8([[[0x88]] * 4]), np.ones((1, 4, 1), np.float32), np.uint8([[0x78, 0x88]])),
        [np.float32([[0, 3]])],
    ),
    Bug(
        "transposed matrices times a vector",
        "com.microsoft::FusedMatMul com.microsoft::TransposeMatMul",
        "With transA, a matrix that multiplies a vector is read in the wrong order.",
        lambda case: case.attributes.get("transA") and case.input(0).ndim > 1 and case.input(1).ndim == 1,
        Case(
            "com.microsoft::FusedMatMul",
            1,
            [np.float32([[[1, 2], [3, 4], [5, 6]]]), [1.0, 0, 0]],
            {"transA": 1},
        ),
        [np.float32([[1, 2]])],
    ),
    Bug(
        "masked scores",
        "Attention",
        "It returns the lowest number as the score of a masked key. ONNX's node cases have minus infinity.",
        lambda case: (
            case.outputs[3:] == [True]
            and case.attributes.get("qk_matmul_output_mode") == 2
            and (case.attributes.get("is_causal") or case.input(3) is not None or case.input(6) is not None)
        ),
        Case(
            "Attention",
            23,
            [_ONE_HEAD] * 3,
            {"is_causal": 1, "qk_matmul_output_mode": 2},
            [True, False, False, True],
        ),
        [_ONE_HEAD, np.float32([[[[1, -np.inf], [1, 1]]]])],
    ),
    Bug(
        "key counts of two axes",
        "Attention",
        "Where it has no kernel, a second axis of nonpad_kv_seqlen becomes a fifth axis of the result.",
        lambda case: case.input(6) is not None and case.input(6).ndim > 1,
        Case("Attention", 27, [*[_ONE_HEAD.astype(np.float16)] * 3, None, None, None, [[2]]]),
        [_ONE_HEAD.astype(np.float16)],
    ),
    Bug(
        "a past without a present",
        "com.microsoft::GroupQueryAttention com.microsoft::MultiHeadAttention",
        "Without both presents among the outputs, the past is dropped, or sought in other memory.",
        lambda case: (
            case.input(3 if "Group" in case.op else 6) is not None and case.outputs[1:3] != [True, True]
        ),
        Case(
            "com.microsoft::GroupQueryAttention",
            1,
            [*[_tokens(0)] * 3, _tokens(0)[None], _tokens(2)[None], np.int32([1]), np.int32(2)],
            _ONE_GROUP,
        ),
        [_tokens(1)],
    ),
    Bug(
        "first sequence's bias",
        "com.microsoft::MultiHeadAttention com.microsoft::DecoderMaskedMultiHeadAttention",
        "With cache_indirection, sequences get another's bias if they have several beams, or heads share it.",
        _shares_a_bias_between_beams,
        Case(
            "com.microsoft::MultiHeadAttention",
            1,
            [
                *[np.ones((2, 1, 1), np.float32)] * 3,
                None,
                None,
                np.float32([0, -200, -200, 0]).reshape(2, 1, 1, 2),
                *[np.zeros((2, 1, 2, 1), np.float32)] * 2,
                np.int32([1]),
                np.int32([[[0, 0], [1, 1]]]),
            ],
            {"num_heads": 1},
            3,
            output_types=dict.fromkeys(range(3), onnx.helper.make_tensor_type_proto(TensorProto.FLOAT, None)),
        ),
        [np.float32([[[0]], [[1]]]), *[np.float32([0, 1, 0, 1]).reshape(2, 1, 2, 1)] * 2],
    ),
    Bug(
        "shared buffers of a search",
        "com.microsoft::BeamSearch com.microsoft::WhisperBeamSearch",
        "Caches updated in place do not follow the beams, or after an encoder keep their first length.",
        lambda case: (
            case.attributes["decoder"].input[-1].name == "past_sequence_length"
            and ("encoder" in case.attributes or case.input(3) > 1)
        ),
        _search(
            "BeamSearch",
            summing_decoder(
                [[0, 1, 0.5, -9], [0, 0, 0.1, -9], [4, 5, -9, -9], [9, 0, 0, -9], [0, 0, 9, -9]],
                shares_buffers=True,
            ),
            [*np.int32([[4], [0], [2], [2]]), np.float32([1])],
        ),
        [np.int32([[[0, 2, 1, 0], [0, 1, 2, 0]]])],
    ),
    Bug(
        "one token after an encoder",
        "com.microsoft::BeamSearch",
        "With a max_length of 2, the encoder's logits are dropped, and the decoder sees its token twice.",
        lambda case: case.input(1) == 2 and case.attributes["encoder"].output[0].name == "logits",
        _search(
            "BeamSearch",
            constant_translator([0, 9, 0, 0], [0, 0, 9, 0]),
            [*np.int32([[2], [0], [1], [1]]), np.float32([1])],
        ),
        [np.int32([[[0, 1]]])],
    ),
    Bug(
        "a padded vocabulary",
        "com.microsoft::BeamSearch com.microsoft::WhisperBeamSearch com.microsoft::GreedySearch "
        "com.microsoft::Sampling",
        "Where the logits are wider than vocab_size, those of all but the first token are read too early.",
        lambda case: (
            0
            < case.attributes["vocab_size"]
            < case.attributes["decoder"].output[0].type.tensor_type.shape.dim[2].dim_value
        ),
        _search("GreedySearch", summing_decoder([[0, 9, 0, 0, 0]]), [np.int32([2])], batch=2, vocab_size=4),
        [np.int32([[0, 1], [0, 1]])],
    ),
    Bug(
        "presence penalty",
        "com.microsoft::Sampling",
        "The first token of the first sequence gets the penalties of all.",
        lambda case: case.input(7).any() and case.attributes["presence_penalty"] != 0,
        _search(
            "Sampling",
            summing_decoder([[0, 9, 0, -9]]),
            [np.int32([2]), *[None] * 5, np.int32([[0, 1, 1, 0]])],
            presence_penalty=20.0,
            top_p=0.5,
        ),
        [np.int32([[0, 0]])],
    ),
    Bug(
        "a nucleus of all tokens",
        "com.microsoft::Sampling",
        "With the custom rule and a top_p of 1, rounding decides whether the last tokens are filtered.",
        lambda case: (
            case.attributes["custom"]
            and case.attributes["top_p"] == 1
            and case.attributes["filter_value"] > -99
        ),
        _search(
            "Sampling",
            summing_decoder([[0] * 10 + [-200]]),
            [np.int32([2])],
            top_p=1.0,
            custom=1,
            filter_value=50.0,
        ),
        [np.int32([[0, 1]])],
    ),
    Bug(
        "a nucleus of no tokens",
        "com.microsoft::Sampling",
        "With a top_p of 0, rounding decides whether the best token stays, or all become equally likely.",
        lambda case: not any(map(case.attributes.get, ["top_p", "min_tokens_to_keep", "custom"])),
        _search("Sampling", summing_decoder([[-200, -200, 0, -200]]), [np.int32([3])]),
        [np.int32([[0, 2, 2]])],
    ),
    Bug(
        "windows of padding",
        "com.microsoft::GroupQueryAttention",
        "The local window of a prompt's padding moves on in one of its kernels, and stops in the other.",
        lambda case: (
            case.attributes.get("local_window_size", -1) > 0
            and case.input(5).min() + 1 < case.input(0).shape[1]
        ),
        Case(
            "com.microsoft::GroupQueryAttention",
            1,
            [*[_tokens(1, 1).astype(np.float16)] * 3, None, None, np.int32([0]), np.int32(2)],
            _ONE_GROUP | {"local_window_size": 1},
        ),
        [_tokens(1, 0).astype(np.float16)],
    ),
    Bug(
        "no rotation",
        "com.microsoft::QAttention",
        "It ignores do_rotary, which it refuses in Attention.",
        lambda case: case.attributes.get("do_rotary"),
        Case(
            "com.microsoft::QAttention",
            1,
            [
                np.ones((1, 2, 1), np.uint8),
                np.ones((1, 96), np.uint8),
                np.zeros(96, np.float32),
                _HALF,
                _HALF,
            ],
            {"num_heads": 1, "do_rotary": 1},
        ),
        "do_rotary is not supported",
    ),
    Bug(
        "caches for a whole head",
        "com.microsoft::RotaryEmbedding",
        "Caches that are wider than rotary_embedding_dim needs are read as if they were not.",
        lambda case: 0 < case.attributes.get("rotary_embedding_dim", 0) < 2 * case.input(2).shape[1],
        Case(
            "com.microsoft::RotaryEmbedding",
            1,
            [np.ones((1, 1, 4), np.float32), [[1]], [[1.0, 2.0], [3.0, 4.0]], np.zeros((2, 2), np.float32)],
            {"num_heads": 1, "rotary_embedding_dim": 2},
        ),
        [np.float32([[[3, 3, 1, 1]]])],
    ),
    Bug(
        "sparse sequences of unequal lengths",
        "com.microsoft::SparseAttention",
        "A sequence that is shorter than the longest looks for its weights where they were not written.",
        lambda case: case.input(8).min() < case.input(7).item(),
        Case(
            "com.microsoft::SparseAttention",
            1,
            [
                *[np.ones((2, 1, 8), np.float32)] * 3,
                *[np.ones((2, 1, 2, 8), np.float32)] * 2,
                *map(np.int32, ([[0, 1]], [[0]], 2, [2, 1])),
            ],
            _ONE_GROUP | {"sparse_block_size": 16},
            3,
            in_place={1: 3, 2: 4},
        ),
        [np.ones((2, 1, 8), np.float32), *[np.ones((2, 1, 2, 8), np.float32)] * 2],
    ),
    Bug(
        "grids of no pixels",
        "AffineGrid",
        "In float16, a size of 0 is taken for another size.",
        lambda case: case.input(0).dtype == np.float16 and 0 in case.input(1),
        Case("AffineGrid", 20, [np.ones((0, 3, 4), np.float16), [0, 1, 2, 0, 5]]),
        [np.zeros((0, 2, 0, 5, 3), np.float16)],
    ),
    Bug(
        "grids of one pixel",
        "AffineGrid",
        "In float16, align_corners divides by zero along an axis of one pixel.",
        lambda case: (
            case.input(0).dtype == np.float16
            and case.attributes.get("align_corners")
            and 1 in case.input(1).ravel()[2:]
        ),
        Case("AffineGrid", 20, [np.ones((2, 2, 3), np.float16), [2, 1, 1, 1]], {"align_corners": 1}),
        [np.full((2, 1, 1, 2), 3, np.float16)],
    ),
]

# Classical machine learning, text and control flow

ML = "ai.onnx.ml::"
ONE_LEAF = {
    f"nodes_{name}": [0] for name in ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
}
ONE_LEAF |= {"nodes_modes": ["LEAF"], "nodes_values": [0.0]}


def _leaf(prefix, ids, weights, **attributes):
    """A tree ensemble that is one leaf."""
    votes = {"treeids": [0] * len(ids), "nodeids": [0] * len(ids), "ids": ids, "weights": weights}
    attributes |= ONE_LEAF | {f"{prefix}_{name}": value for name, value in votes.items()}
    op, outputs = ("TreeEnsembleClassifier", 2) if prefix == "class" else ("TreeEnsembleRegressor", 1)
    return Case(ML + op, 3, [[[0.0]]], attributes, outputs)


def _branch(x, **attributes):
    """A tree ensemble that is one branch. The first of three targets is 0 if its test holds, and else 1."""
    attributes |= {f"nodes_{name}": [0] for name in ("featureids", "truenodeids")}
    attributes |= {f"nodes_{name}": [1] for name in ("trueleafs", "falseleafs", "falsenodeids")}
    attributes |= {"nodes_splits": np.float32([1]), "tree_roots": [0], "n_targets": 3}
    attributes |= {"leaf_targetids": [0, 0], "leaf_weights": np.float32([0, 1])}
    return Case(ML + "TreeEnsemble", 5, [[[x]]], attributes)


def _numbers(case, name):
    """A list, or the tensor that stands for it."""
    value = case.attributes.get(name, case.attributes.get(f"{name}_as_tensor"))
    return list(value) if isinstance(value, list | np.ndarray) else []


def _class_count(case):
    return sum(len(labels) for name, labels in case.attributes.items() if name.startswith("classlabels"))


def _leaves_out_a_target(case):
    nodes = zip(*(_numbers(case, f"nodes_{name}") for name in ("treeids", "nodeids", "modes")), strict=True)
    if "Classifier" in case.op:
        prefix, targets = "class", [0] * (_class_count(case) == 2 and set(_numbers(case, "class_ids")) == {0})
    else:
        prefix, targets = "target", range(case.attributes["n_targets"])
    votes = set(
        zip(*(_numbers(case, f"{prefix}_{name}") for name in ("treeids", "nodeids", "ids")), strict=True)
    )
    return any((*node, target) not in votes for *node, mode in nodes if mode == "LEAF" for target in targets)


def _loop(body, *inputs):
    graph = onnx.parser.parse_graph("body " + body)
    return Case("Loop", 21, [2, True, *inputs], {"body": graph}, len(graph.output) - 1)


def _scans_the_counter(case):
    body = case.attributes["body"]
    return body.input[0].name in [output.name for output in body.output]


CLASSICAL_BUGS = [
    Bug(
        "labels of one or two classes",
        ML + "TreeEnsembleClassifier",
        "With one class, or votes for both or neither of two, the label is 1 or 0 by the sign of one score.",
        lambda case: (
            _class_count(case) == 1
            or (_class_count(case) == 2 and len(set(_numbers(case, "class_ids"))) != 1)
        ),
        _leaf("class", [0, 1], [0.75, 0.25], classlabels_int64s=[7, 9]),
        [[7], [[0.75, 0.25]]],
    ),
    Bug(
        "base values of two classes",
        ML + "TreeEnsembleClassifier",
        "With a base value for each of two classes, the votes for the second are lost.",
        lambda case: _class_count(case) == len(_numbers(case, "base_values")) == 2,
        _leaf("class", [1], [0.75], classlabels_int64s=[7, 9], base_values=[0.0, 0.125]),
        [[9], [[0, 0.875]]],
    ),
    Bug(
        "base value without a vote",
        f"{ML}TreeEnsembleRegressor {ML}TreeEnsembleClassifier",
        "A target for which no leaf votes loses its base value, and so does the one score of two classes.",
        lambda case: _numbers(case, "base_values") and _leaves_out_a_target(case),
        _leaf("target", [1], [0.5], n_targets=2, base_values=[1.0, 2.0]),
        [[[1, 2.5]]],
    ),
    Bug(
        "softmax and logistic swapped",
        ML + "TreeEnsemble",
        "The post_transform 1 is taken for the logistic function, and 2 for the softmax.",
        lambda case: case.attributes.get("post_transform") in (1, 2),
        _branch(0.0, nodes_modes=np.uint8([0]), post_transform=1),
        [[[1 / 3] * 3]],
    ),
    Bug(
        "fractions as members",
        ML + "TreeEnsemble",
        "If a set has a negative or large member, a fraction belongs to it when its whole part does.",
        lambda case: any(member < 0 or member > 31 for member in _numbers(case, "membership_values")),
        _branch(40.5, nodes_modes=np.uint8([6]), membership_values=np.float32([40, np.nan])),
        [[[1.0, 0, 0]]],
    ),
    Bug(
        "linear machine of two classes",
        ML + "SVMClassifier",
        "Without support vectors, the label is the second whenever the higher score is positive.",
        lambda case: _class_count(case) == 2 and "vectors_per_class" not in case.attributes,
        Case(
            ML + "SVMClassifier",
            1,
            [[[1.0]]],
            {
                "coefficients": [1.0, -1.0],
                "rho": [0.0],
                "kernel_params": [0.0] * 3,
                "classlabels_ints": [7, 9],
            },
            2,
        ),
        [[7], [[1.0, -1.0]]],
    ),
    Bug(
        "NaN as a key",
        ML + "LabelEncoder",
        "Before opset 4, a key that is NaN is never found.",
        lambda case: case.opset < 4 and np.isnan(_numbers(case, "keys_floats")).any(),
        Case(ML + "LabelEncoder", 2, [[np.nan]], {"keys_floats": [np.nan], "values_int64s": [5]}),
        [[5]],
    ),
    Bug(
        "counter as a scan output",
        "Loop",
        "If the body hands on its counter as it is, every trip shows the last value.",
        _scans_the_counter,
        _loop("(int64 i, bool c) => (bool d, int64 i) { d = Identity(c) }"),
        [[0, 1]],
    ),
    Bug(
        "empty batch",
        "Scan",
        "In opset 8, the results of an empty batch lose the batch axis.",
        lambda case: case.opset < 9 and case.input(1).shape[0] == 0,
        Case(
            "Scan",
            8,
            [None, np.zeros((0, 2, 0), np.float32)],
            {
                "num_scan_inputs": 1,
                "body": onnx.parser.parse_graph("body (float[0] x) => (float[0] y) { y = Neg(x) }"),
            },
        ),
        [np.zeros((0, 2, 0), np.float32)],
    ),
    Bug(
        "empty sequences",
        "Scan",
        "In opset 8, empty sequences leave a result without a value, unless the body declares its sizes.",
        lambda case: case.opset < 9 and case.inputs[-1].shape[1] == 0,
        Case(
            "Scan",
            8,
            [None, np.zeros((2, 0, 3), np.float32)],
            {
                "num_scan_inputs": 1,
                "body": onnx.parser.parse_graph("body (float[] x) => (float[?] y) { y = Neg(x) }"),
            },
            fixed=False,
        ),
        [np.zeros((2, 0, 0), np.float32)],
    ),
    Bug(
        "strings moved away",
        "Loop",
        "Strings that two outputs of the body share are emptied by the first that takes them.",
        lambda case: any(getattr(x, "dtype", None) == np.dtype(object) for x in case.inputs),
        _loop(
            "(int64 i, bool c, string[1] s) => (c, t, u) { t = Identity(s) u = Identity(s) }",
            ["a"],
        ),
        [["a"], [["a"], ["a"]]],
    ),
]

BUGS = [*TENSOR_BUGS, *NETWORK_BUGS, *CLASSICAL_BUGS]
