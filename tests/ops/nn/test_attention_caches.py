"""Every operator with a key-value cache reads it in its storage type, and appends to it in place."""

import mmap
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16

import lissom
from support import assert_same, load, model, random, run
from support.oracles import run_onnxruntime
from support.values import type_of

f16, f32 = np.float16, np.float32
GROUP_QUERY = "com.microsoft.GroupQueryAttention<num_heads={heads}, kv_num_heads={shared} {quantization}>"
NODES = {
    "GroupQueryAttention": "y, new_keys, new_values = "
    + GROUP_QUERY
    + "(q, k, v, keys, values, last, total {scales})",
    "SparseAttention": "y, new_keys, new_values = com.microsoft.SparseAttention"
    "<num_heads={heads}, kv_num_heads={shared}, sparse_block_size=64>"
    "(q, k, v, keys, values, row_starts, columns, total, key_counts)",
    "MultiHeadAttention": "y, new_keys, new_values = com.microsoft.MultiHeadAttention"
    "<num_heads={heads}, unidirectional=1>(q, k, v, , , , keys, values, past)",
    "projecting Attention": "x = Concat<axis=2>(q, k, v) y, new_both = com.microsoft.Attention"
    "<num_heads={heads}, unidirectional=1, past_present_share_buffer=1>(x, eye, zeros, , both, , past)",
    # The new rows are computed, so they reach the cache in f32.
    "TensorScatter": """a = Reshape(q, split) b = Reshape(k, split) c = Reshape(v, split)
        d = Neg(b) e = Neg(d)
        qh = Transpose<perm=[0,2,1,3]>(a)
        kh = Transpose<perm=[0,2,1,3]>(e) vh = Transpose<perm=[0,2,1,3]>(c)
        new_keys = TensorScatter(keys, kh, starts) new_values = TensorScatter(values, vh, starts)
        h = Attention<is_causal=1>(qh, new_keys, new_values, , , , counts)
        t = Transpose<perm=[0,2,1,3]>(h) y = Reshape(t, joined)""",
}
KINDS = [(name, dtype, 0) for name in NODES for dtype in (f32, f16, bfloat16)]
KINDS += [("GroupQueryAttention", dtype, bits) for dtype in (f32, f16) for bits in (4, 8)]
each_kind = pytest.mark.parametrize(("operator", "dtype", "bits"), KINDS)


@dataclass
class Step:
    """One sequence that brings `queries` new tokens to `past` earlier ones."""

    operator: str
    dtype: type
    bits: int
    past: int
    capacity: int
    queries: int = 1
    group: int = 1
    size: int = 16
    shared = 2

    def __post_init__(self):
        if "MultiHead" in self.operator or "projecting" in self.operator:
            self.group = 1
        self.heads, self.total = self.shared * self.group, self.past + self.queries
        self.scales = random(1, self.shared, 1, self.size, low=1, high=2) / 2**self.bits
        counts = {"q": self.heads, "k": self.shared, "v": self.shared}
        self.fresh = {
            name: random(1, self.queries, count * self.size, seed=i, low=-2, high=2).astype(self.dtype)
            for i, (name, count) in enumerate(counts.items())
        }
        stored = {0: self.dtype, 4: np.uint8, 8: np.int8}[self.bits]
        low, high = {0: (-1, 1), 4: (0, 256), 8: (-128, 128)}[self.bits]
        width = self.size // 2 if self.bits == 4 else self.size
        both = np.zeros((2, 1, self.shared, self.capacity, width), stored)
        both[..., : self.past, :] = random(
            2, 1, self.shared, self.past, width, dtype=stored, low=low, high=high
        )
        self.caches = (
            {"both": both} if "projecting" in self.operator else {"keys": both[0], "values": both[1]}
        )

    @property
    def feeds(self):
        return self.fresh | self.caches

    def model(self):
        quantization = (
            f', kv_cache_bit_width={self.bits}, k_quant_type="PER_CHANNEL", v_quant_type="PER_CHANNEL"'
        )
        nodes = NODES[self.operator].format(
            heads=self.heads,
            shared=self.shared,
            quantization=quantization if self.bits else "",
            scales=", , , , , , scales, scales" if self.bits else "",
        )
        width, blocks = 3 * self.heads * self.size, self.total // 64 + 1
        graph = model(
            f"() => () {{ {nodes} }}",
            24,
            last=np.int32([self.total - 1]),
            total=np.int32(self.total),
            key_counts=np.int32([self.total]),
            row_starts=np.int32([np.arange(blocks + 1).cumsum()]),
            columns=np.int32([np.tril_indices(blocks)[1]]),
            past=np.int32([self.past]),
            starts=[self.past],
            counts=[self.total],
            split=[0, 0, -1, self.size],
            joined=[0, 0, -1],
            scales=self.scales,
            eye=np.eye(width, dtype=self.dtype),
            zeros=np.zeros(width, self.dtype),
        )
        graph.ir_version = 11
        graph.graph.input.extend(onnx.helper.make_value_info(n, type_of(x)) for n, x in self.feeds.items())
        graph.graph.output.extend(
            onnx.ValueInfoProto(name=n) for n in ["y", *(f"new_{n}" for n in self.caches)]
        )
        return graph

    def in_float64(self, presents):
        """The result that the present caches should give."""
        cache = np.reshape(presents, (2, self.shared, self.capacity, -1))[:, :, : self.total]
        if self.bits == 4:
            cache = np.stack([cache & 15, cache >> 4], -1).reshape(*cache.shape[:3], -1) - 8.0
        keys, values = cache.astype(np.float64).repeat(self.group, 1) * (
            self.scales.repeat(self.group, 1) if self.bits else 1
        )
        q = self.fresh["q"].astype(np.float64).reshape(self.queries, self.heads, -1).swapaxes(0, 1)
        weights = np.exp(q @ keys.swapaxes(1, 2) / self.size**0.5) * np.tri(
            self.queries, self.total, self.past
        )
        return (weights / weights.sum(-1, keepdims=True) @ values).swapaxes(0, 1).reshape(1, self.queries, -1)


def run_in_place(session, step, caches):
    binding = session.io_binding()
    values = {name: lissom.OrtValue.ortvalue_from_numpy(x) for name, x in (step.fresh | caches).items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    for name in caches:
        binding.bind_ortvalue_output(f"new_{name}", values[name])
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0].numpy()


@each_kind
def test_generated_steps_match_float64_and_onnxruntime(operator, dtype, bits):
    dice = np.random.default_rng(KINDS.index((operator, dtype, bits)))
    for past in (0, int(dice.integers(1, 300)), int(dice.integers(513, 1600))):
        queries, group, size = (int(dice.choice(x)) for x in ([1, 1, 3, 50], [1, 3, 7], [8, 24, 40]))
        step = Step(operator, dtype, bits, past, past + queries + int(dice.integers(9)), queries, group, size)
        graph = step.model()
        y, *presents = run(graph, step.feeds)
        assert_same(y, step.in_float64(presents).astype(dtype), atol=1e-5 if dtype is f32 else None)
        assert_same(run(graph, step.feeds, rewrite=False), [y, *presents], 0, 0)
        # ONNX Runtime has no bfloat16 kernels. Of these two, one cannot share a buffer, and the other must.
        if dtype is not bfloat16 and operator not in ("projecting Attention", "SparseAttention"):
            their_y, *theirs = run_onnxruntime(graph, step.feeds)
            assert_same(y, their_y, atol=1e-5 if dtype is f32 else 4e-3)
            assert_same(*([x[..., : step.total, :] for x in pair] for pair in (presents, theirs)), 0, 0)

        caches = {name: x.copy() for name, x in step.caches.items()}
        assert_same([run_in_place(load(graph), step, caches), *caches.values()], [y, *presents], 0, 0)


@pytest.mark.parametrize(("operator", "dtype", "bits"), [kind for kind in KINDS if kind[1] is f16])
def test_split_keys_give_the_same_bits_on_any_number_of_threads(operator, dtype, bits):
    step = Step(operator, dtype, bits, past=5000, capacity=5100, group=4, size=32)
    graph = step.model()
    one, *others = (load(graph, threads=threads).run(["y"], step.feeds)[0] for threads in (1, 2, 3, 128))
    assert [y.tobytes() for y in others] == [one.tobytes()] * 3


def untouched_like(array):
    """Zeros whose every page faults when it is first read or written."""
    memory = mmap.mmap(-1, array.nbytes)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        memory.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(memory, array.dtype).reshape(array.shape)


@each_kind
def test_a_step_in_place_touches_no_unused_row(operator, dtype, bits):
    resource = pytest.importorskip("resource")
    step = Step(operator, dtype, bits, past=63, capacity=1 << 15, size=64 if bits else 16)
    session = load(step.model(), threads=1)

    def faults_of(action):
        caches = {name: untouched_like(x) for name, x in step.caches.items()}
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        action(caches)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    run_in_place(session, step, step.caches)
    reading_all = faults_of(lambda caches: [x.view(np.uint8).max() for x in caches.values()])
    assert faults_of(lambda caches: run_in_place(session, step, caches)) <= reading_all / 10


@pytest.mark.parametrize("outputs", ["y, new_keys, new_values", "y, new_keys, new_values, scores"])
def test_multi_head_attention_reads_new_keys_before_the_cache_rounds_them(outputs):
    """With its bias, the first new key is 2049. The cache holds 2048, which would tie with the past key."""
    declared = ", ".join(f"float16[] {name}" for name in outputs.split(", "))
    graph = model(
        f"""(float16[1,1,1] q, float16[1,1,1] k, float16[1,1,1,1] keys) => ({declared}) {{
        {outputs} = com.microsoft.MultiHeadAttention<num_heads=1>(q, k, q, bias, , , keys, values) }}""",
        22,
        bias=f16([0, 1, 0]),
        values=np.zeros((1, 1, 1, 1), f16),
    )
    graph.ir_version = 10
    feeds = {"q": f16([[[1]]]), "k": f16([[[2048]]]), "keys": f16([[[[2048]]]])}
    y = run(graph, feeds)[0]
    assert_same(y, f16([[[1 / (1 + np.exp(-1))]]]))
    assert_same(y, run_onnxruntime(graph, feeds)[0])
