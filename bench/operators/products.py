"""Matrix products, attention, recurrent networks and transforms."""

from collections.abc import Iterator
from itertools import product

from bench.operators.case import FLOATS, TOKENS, Case, f32, fed, fixed, literal, weights

PRODUCTS = [
    ((128, 256), (256, 256)), ((1, 1024), (1024, 512)), ((2048, 128), (128, 1)), ((2048, 128), (128,)),
    ((8192, 16), (16, 4)), ((16384, 3), (3, 3)), ((8, 64, 64), (8, 64, 64)), ((2048, 4, 4), (2048, 4, 4)),
    ((256, 1, 64), (256, 64, 1)), ((8, 8192), (8192, 8)),
]  # fmt: skip
EINSUMS: dict[str, list[tuple[int, ...]]] = {
    "bij,bjk->bik": [(8, 64, 64), (8, 64, 64)],
    "bhid,bhjd->bhij": [(2, 4, 64, 32), (2, 4, 64, 32)],
    "bchw,bkc->bkhw": [(1, 32, 32, 32), (1, 20, 32)],
    "ij,ij->i": [(1024, 128), (1024, 128)],
    "i,j->ij": [(512,), (512,)],
    "ij->j": [(256, 1024)],
    "bii->bi": [(256, 32, 32)],
    "bi,ijk,bj->bk": [(64, 32), (32, 32, 16), (64, 32)],
}


def _products() -> Iterator[Case]:
    for t, (a, b) in product([*FLOATS, "i32", "i64"], PRODUCTS):
        yield Case("MatMul", [fed(t, a), fed(t, b)])
        if t in ("f32", "f64"):
            yield Case("MatMul", [fed(t, a), weights(*b, kind=t)])
    for t, rows, transposed in product(FLOATS, (1, 64), (0, 1)):
        for w in fed(t, (512, 512)), weights(512, 512, kind=t):
            yield Case("Gemm", [fed(t, (rows, 512)), w, weights(512, kind=t)], {"transB": transposed})
    yield from (Case("Gemm", [fed(t, (256, 128)), fed(t, (256, 128))], {"transA": 1}) for t in FLOATS)
    for t, (equation, shapes) in product(("f32", "f64", "i32"), EINSUMS.items()):
        yield Case("Einsum", [fed(t, shape) for shape in shapes], {"equation": equation})
    for t, rows, constant in product(("u8", "i8"), (1, 128), (False, True)):
        x, w = fed(t, (rows, 512), 0, 60), weights(512, 512, kind="i8") if constant else fed("i8", (512, 512))
        zero, none = literal(3, t), literal(0, "i8")
        yield Case("MatMulInteger", [x, w, zero, none])
        yield Case("QLinearMatMul", [x, 0.02, zero, w, 0.02, none, 0.5, zero], steps=1)
    for shape in (2048, 3, 3), (64, 16, 16), (128, 128):
        yield from (Case("Det", [fed(t, shape, -0.2, 0.2)]) for t in ("f32", "f64"))
    yield from (Case("com.microsoft::CDist", [fed(t, (256, 64))] * 2) for t in ("f32", "f64"))


def _sequences() -> Iterator[Case]:
    for (op, gates), batch, fed_weights in product({"RNN": 1, "GRU": 3, "LSTM": 4}.items(), (1, 16), (0, 1)):
        w = fed("f32", (1, gates * 128, 128), -0.1, 0.1)
        yield Case(op, [f32(32, batch, 128), *[w if fed_weights else fixed(w)] * 2], {"hidden_size": 128})
    for queries, causal in (128, 0), (128, 1), (1, 0):
        keys = f32(1, 8, 128 if queries > 1 else 1024, 64)
        yield Case("Attention", [f32(1, 8, queries, 64), keys, keys], {"is_causal": causal})
    yield Case("com.microsoft::MultiHeadAttention", [f32(*TOKENS)] * 3, {"num_heads": 6})
    for length in 1, 128:
        inputs = [f32(1, 2048, length), weights(2048, 1, 4), weights(2048), f32(1, 2048, 3)]
        yield Case("CausalConvWithState", inputs, {"activation": "silu"}, outputs=2)
        x, gate = fed("f32", (1, length, 512), -0.1, 0.1), fed("f32", (1, length, 8), -1, 0)
        inputs = [x, x, x, f32(1, 8, 64, 64), gate, fed("f32", (1, length, 8), 0, 1)]
        yield Case("LinearAttention", inputs, {"q_num_heads": 8, "kv_num_heads": 8}, outputs=2)
    for interleaved in 0, 1:
        inputs = [f32(2, 8, 128, 64), weights(512, 32), weights(512, 32), fed("i64", (2, 128), 0, 512)]
        yield Case("RotaryEmbedding", inputs, {"interleaved": interleaved})


def _transforms() -> Iterator[Case]:
    for t, (length, parts) in product(("f32", "f64"), ((512, 1), (512, 2), (400, 1))):
        yield Case("DFT", [fed(t, (32, length, parts))], {"onesided": int(parts == 1)})
    yield from (Case("STFT", [f32(1, 8000, 1), 160, weights(length)]) for length in (400, 512))


def cases() -> Iterator[Case]:
    for part in _products, _sequences, _transforms:
        yield from part()
