"""Sessions on the example plug-in, which has its own memory and an asynchronous stream."""

import collections
import ctypes
import shutil

import lissom
from support import assert_same, reference
from support.commands import BUILD

EXAMPLE, CPU = "ExampleExecutionProvider", "CPUExecutionProvider"


def copy_of_library(folder):
    """A plug-in knows one host, so each host in this process gets a library of its own."""
    return shutil.copy(next((BUILD / "examples" / "provider").glob("*example_provider.*")), folder)


def options(small_parts=True, **entries):
    """These models are tiny, so by default no part is too small."""
    made = lissom.SessionOptions()
    made.add_session_config_entry("lissom.keep_small_parts", "1" if small_parts else "0")
    for key, value in entries.items():
        made.add_session_config_entry(key, value)
    return made


def place(model, small_parts=True, **own):
    return lissom.InferenceSession(model.SerializeToString(), options(small_parts), [(EXAMPLE, own)])


def checked(model, feeds, small_parts=True, **own):
    """The placement of a session that gives the reference's answers, also on its cached plan."""
    __tracebackhide__ = True
    session = place(model, small_parts, **own)
    for _ in range(2):
        assert_same(session.run(None, feeds), reference(model, feeds), 1e-4, 1e-4)
    return session.placement()


def parts(placement):
    return [[node.op_type for node in part.nodes] for part in placement.parts]


def reasons(placement):
    return {node.op_type: node.reason for node in placement.cpu_nodes}


def copies(placement):
    """The names of the values that went to the device, and of those that came back."""
    names = collections.defaultdict(list)
    for transfer in placement.transfers:
        names[transfer.to_device].append(transfer.value)
    return sorted(names[True]), sorted(names[False])


def on_device(array, provider=EXAMPLE):
    return lissom.OrtValue.ortvalue_from_numpy(array, provider)


def bound(session, inputs, outputs):
    """An I/O binding of OrtValues, by their names."""
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for name, value in outputs.items():
        binding.bind_ortvalue_output(name, value)
    return binding


def cost_of(library, work):
    """The bytes that the device copies during the call, and its allocations."""
    plugin = ctypes.CDLL(library)
    counters = plugin.ExampleCopiedBytes, plugin.ExampleAllocationCount
    before = [count() for count in counters]
    work()
    return tuple(count() - earlier for count, earlier in zip(counters, before, strict=True))


def fill_later(library, address, value, stream=None):
    """Queues a write on the stream with this handle, or else on one of another library's."""
    ctypes.CDLL(library).ExampleFillLater(
        ctypes.c_void_p(address), ctypes.c_float(value), ctypes.c_void_p(stream)
    )
