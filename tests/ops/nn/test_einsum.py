import numpy as np
from ml_dtypes import bfloat16

from support import Case, random, table


def einsum(equation, *shapes, dtype=np.float32):
    inputs = [random(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]
    exact = np.einsum(equation, *(x if x.dtype.kind in "iu" else x.astype(float) for x in inputs))
    return Case(
        "Einsum", inputs, {"equation": equation}, expected=np.asarray(exact).astype(dtype), name=equation
    )


def invalid(equation, error, *shapes):
    return Case("Einsum", [random(*shape) for shape in shapes], {"equation": equation}, error=error)


test_einsum = table(
    [
        einsum("bij, bjk -> bki", (2, 3, 4), (2, 4, 5), dtype=dtype)
        for dtype in (np.float32, np.float64, np.float16, bfloat16, np.int8, np.uint32, np.int64, np.uint64)
    ],
    einsum("bqhd,bkhd->bhqk", (2, 3, 4, 5), (2, 6, 4, 5)),
    einsum("abcd,dbe->eca", (2, 3, 4, 5), (5, 3, 2)),
    einsum("ij,jk,kl,l", (2, 3), (3, 4), (4, 5), (5,)),
    einsum("ij,ij,ij->", (2, 3), (2, 3), (2, 3)),
    einsum("ab,cd->ca", (2, 3), (4, 5)),
    einsum("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    einsum("i...j,j->...i", (2, 3, 4, 5), (5,)),
    einsum("ij,jk->ik", (2, 1), (3, 4)),
    einsum("iij,jkk->ik", (3, 3, 2), (2, 4, 4)),
    einsum("ii", (3, 3), dtype=np.int32),
    einsum("aB", (2, 3)),
    einsum(",i->i", (), (3,)),
    einsum("->", ()),
    einsum("ij,jk", (2, 0), (0, 3)),
    invalid("ij,jk", "2 terms", (2, 3)),
    invalid("ijk", "rank 2", (2, 3)),
    invalid("ijk...", "rank 2", (2, 3)),
    invalid("i.j", "letters", (2, 3)),
    invalid("ii", "diagonal", (2, 3)),
    invalid("ij->k", "output", (2, 3)),
    invalid("ij->ii", "output", (2, 3)),
    invalid("ij,jk", "broadcast", (2, 3), (4, 5)),
)


def det(x):
    return Case("Det", [x], expected=np.asarray(np.linalg.det(x.astype(float))).astype(x.dtype))


test_det = table(
    [det(random(2, 3, 5, 5, dtype=dtype)) for dtype in (np.float32, np.float64, np.float16, bfloat16)],
    det(np.float32([[0, 2], [3, 0]])),
    det(np.float32([[1, 2, 3], [2, 4, 6], [0, 0, 1]])),
    [det(random(2, size, size, dtype=np.float64)) for size in (16, 17, 35, 83)],
    Case("Det", [random(40, 40)[[*range(39), 3]]], expected=np.zeros((), np.float32)),
    det(random(2, 0, 0)),
    Case("Det", [random(2, 3)], error="square"),
)
