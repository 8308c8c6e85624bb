import numpy as np

from support import Case, ramp, random, table

test_top_k = table(
    (
        Case("TopK", [random(3, 7, 5, dtype=dtype), [3]], {"axis": axis, "largest": largest}, outputs=2)
        for dtype, axis in ((np.float32, 1), (np.float16, 0), (np.float64, -1), (np.int8, 1), (np.int64, 2))
        for largest in (0, 1)
    ),
    (
        Case("TopK", [x, [k]], outputs=2)
        for x in (random(9, 2000), random(2, 2000, dtype=np.int32), ramp(2000))
        for k in (1, 100, 2000)
    ),
    Case("TopK", [np.uint64([1, 2**63, 0]), [2]], outputs=2, expected=[np.uint64([2**63, 1]), [1, 0]]),
    Case("TopK", [[-0.0, np.nan, 0, np.inf], [3]], outputs=2, expected=[[np.nan, np.inf, 0], [1, 3, 0]]),
    Case("TopK", [[np.nan] * 200, [2]], outputs=2, expected=[[np.nan] * 2, [0, 1]]),
    Case("TopK", [ramp(2, 3), [0]], outputs=2, expected=[ramp(2, 0), ramp(2, 0, dtype=np.int64)]),
    Case("TopK", [ramp(2, 3)], {"k": 2}, opset=9, outputs=2),
    Case("TopK", [ramp(3), [4]], outputs=2, error=r"k is 4.*\[0, 3\]"),
)

test_unique = table(
    (Case("Unique", [random(4, 9, dtype=t)], outputs=4) for t in (np.int8, np.float32, np.uint64)),
    (
        Case("Unique", [random(6, 2, 7, dtype=np.int32, low=0, high=2)[:, :1, :3]], {"axis": a}, outputs=4)
        for a in (0, -1)
    ),
    Case(
        "Unique",
        [["b", "a", "b", ""]],
        {"sorted": 0},
        outputs=4,
        expected=[["b", "a", ""], [0, 1, 3], [0, 1, 0, 2], [2, 1, 1]],
    ),
    Case(
        "Unique", [[np.nan, 0, -0.0, np.nan]], outputs=["y", "", "", "counts"], expected=[[0, np.nan], [2, 2]]
    ),
    Case("Unique", [np.complex64([1j, 1, 1j])], expected=np.complex64([1j, 1])),
    Case("Unique", [ramp(0)], expected=ramp(0)),
)

test_compress = table(
    (Case("Compress", [ramp(3, 4, 5), [True, False, True]], {"axis": axis}) for axis in (0, 1, -1)),
    Case("Compress", [ramp(2, 3, dtype=object), [False, True, False, True]]),
    Case("Compress", [ramp(2, 3), [False, False]], {"axis": 0}),
    Case("Compress", [ramp(2), [[False, True]]], expected=[[1.0]]),
)

test_reverse_sequence = table(
    Case("ReverseSequence", [ramp(4, 3, 2), [4, 1, 3]]),
    Case(
        "ReverseSequence",
        [ramp(2, 3), [0, 2]],
        {"batch_axis": 0, "time_axis": 1},
        expected=[[[0.0, 1, 2], [4, 3, 5]]],
    ),
    Case("ReverseSequence", [ramp(2, 1), [3]], error=r"length 3 .*\[0, 2\]"),
    Case("ReverseSequence", [ramp(2, 2), [1, 1]], {"time_axis": 1}, error="in some order"),
)

test_one_hot = table(
    (Case("OneHot", [[[0, -1, 4], [3, -5, 2]], 4, [0.5, 2]], {"axis": axis}) for axis in (0, 1, -1)),
    Case("OneHot", [[1.9, 0], [2.5], ["off", "on"]], expected=[[["off", "on"], ["on", "off"]]]),
    Case("OneHot", [[0], -1, [0, 1]], error="negative"),
    Case("OneHot", [[0], 2, [0, 1, 2]], error=r"\[off, on\]"),
)
