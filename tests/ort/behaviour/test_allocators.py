"""The environment's allocators, which serve the sessions that set session.use_env_allocators."""

import ctypes as c

import numpy as np
import pytest

from ort.abi import FAIL, Handle, Size
from ort.behaviour.front_ends import in_c_with_oracle, model, with_oracle
from support import assert_same, random

MB = 1 << 20
SHARES = {"session.use_env_allocators": "1"}
W = random(256, 256) / 16
LAYERS = model(
    "(float[N,256] x) => (float[N,256] y) { a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, w) }", w=W
)


def rows(size):
    """An input of so many bytes, which is also the size of the intermediate value and of the output."""
    return {"x": np.ones((size // 1024, 256), np.float32)}


@pytest.fixture
def register_arena(ort):
    """Takes the arena's limit."""

    def register(limit, kind=1):
        if ort.name.endswith("c"):
            memory, settings = (
                ort.api.CreateCpuMemoryInfo(kind, 0, Handle),
                ort.api.CreateArenaCfg(limit, 1, -1, -1, Handle),
            )
            ort.api.CreateAndRegisterAllocatorV2(
                ort.api.env, "CPUExecutionProvider", memory, settings, None, None, 0
            )
        else:
            memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType(kind), 0, ort.OrtMemType.DEFAULT)
            ort.create_and_register_allocator(memory, ort.OrtArenaCfg(limit, 1, -1, -1))

    yield register
    register(0, kind=0)  # Python cannot unregister one
    if ort.name.endswith("c"):
        ort.api.UnregisterAllocator(ort.api.env, ort.api.cpu)


@with_oracle
def test_an_arenas_limit_binds_only_the_sessions_that_share_it(ort, register_arena):
    register_arena(4 * MB)
    sharing, other = ort.load(LAYERS, ort.options(SHARES, log_severity_level=4)), ort.load(LAYERS)
    with ort.refuses("the shared arena's max_mem is 4194304 bytes", FAIL):
        sharing.run(["y"], rows(5 * MB))
    other.run(["y"], rows(5 * MB))
    for _ in range(8):
        assert_same(sharing.run(["y"], rows(MB)), other.run(["y"], rows(MB)))


def test_sessions_take_turns_with_the_arenas_working_memory(ort, register_arena):
    def growth(entries):
        sessions = [ort.load(LAYERS, ort.options(entries)) for _ in range(4)]
        before = ort.allocated_bytes()
        for position, session in enumerate(sessions):
            session.run(["y"], rows(MB + position * 4096))
        return ort.allocated_bytes() - before, sessions

    register_arena(3 * MB)
    (own, _), (shared, sessions) = growth({}), growth(SHARES)
    assert own > 4 * MB and MB < shared < 1.5 * MB
    options, before = ort.RunOptions(), ort.allocated_bytes()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    sessions[0].run(["y"], rows(1024), options)
    assert ort.allocated_bytes() < before - MB


@with_oracle
def test_an_arena_has_only_known_settings(ort):
    with pytest.raises(Exception, match=r"(?i)no setting 'size'|invalid"):
        ort.api.CreateArenaCfgV2(["size"], (Size * 1)(1), 1, Handle) if ort.name.endswith(
            "c"
        ) else ort.OrtArenaCfg({"size": 1})


class Counting:
    """A caller's allocator. Its blocks are dirty, and start `offset` bytes after a multiple of 64."""

    def __init__(self, api, offset):
        self.offset = offset
        self.blocks, self.calls, self.refuses = {}, 0, False
        self._functions = [
            c.CFUNCTYPE(Handle, Handle, Size)(self._take),
            c.CFUNCTYPE(None, Handle, Handle)(lambda _, address: self.blocks.pop(address).fill(0xFF)),
            c.CFUNCTYPE(Handle, Handle)(lambda _: api.cpu),
        ]
        self.structure = (Handle * 8)(1, *(c.cast(function, Handle) for function in self._functions))

    def _take(self, _, size):
        self.calls += 1
        if self.refuses:
            return None
        block = np.full(size + 80, 0xFF, np.uint8)
        block = block[-block.ctypes.data % 64 + self.offset :][:size]
        self.blocks[block.ctypes.data] = block
        return block.ctypes.data

    def held(self):
        return sum(block.size for block in self.blocks.values())

    def holds(self, address):
        return any(0 <= address - start < block.size for start, block in self.blocks.items())


@pytest.fixture
def counting(ort):
    allocator = Counting(ort.api, 16 if ort.name == "c" else 0)  # ONNX Runtime crashes on malloc's alignment
    ort.api.RegisterAllocator(ort.api.env, allocator.structure)
    yield allocator
    ort.api.UnregisterAllocator(ort.api.env, ort.api.cpu)


@in_c_with_oracle
def test_a_callers_allocator_serves_weights_and_runs_and_gets_all_back(ort, counting, tmp_path):
    api, path, feeds = ort.api, tmp_path / "layers.onnx", rows(MB)
    path.write_bytes(LAYERS.SerializeToString())
    sharing = ort.InferenceSession(path, ort.options(SHARES, intra_op_num_threads=1))
    weights, calls = counting.held(), counting.calls
    assert weights >= W.nbytes
    other = ort.InferenceSession(path)
    (expected,) = other.run(["y"], feeds)
    assert counting.calls == calls

    (y,) = api.run(sharing.handle, feeds, ["y"])
    assert counting.holds(api.GetTensorData(y, Handle)) and counting.calls >= calls + 2
    assert counting.held() - weights < 1.1 * MB
    del sharing
    assert_same([api.array(y)], [expected])
    api.ReleaseValue(y)
    assert not counting.blocks
    assert_same(other.run(["y"], feeds), [expected])


@pytest.mark.parametrize("ort", ["c"], indirect=True)
def test_a_session_outlasts_its_allocators_refusal(ort, counting):
    session = ort.load(LAYERS, ort.options(SHARES))
    counting.refuses = True
    with ort.refuses("the allocator cannot provide", FAIL):
        session.run(["y"], rows(MB))
    counting.refuses = False
    assert_same(session.run(["y"], rows(MB)), ort.load(LAYERS).run(["y"], rows(MB)))
