"""The operators that both engines have, from ONNX Runtime's own schemas and list of kernels."""

import functools
from collections import defaultdict
from typing import Any, NamedTuple

import onnx
from onnxruntime.capi import _pybind_state as ort

from lissom.operators import operators as lissom_operators

OLDEST_USUAL_OPSET = 7
# A function of Swish, which ORT cannot find at the opsets that have SwiGLU.
NEVER_RUN = {"SwiGLU"}
# Cases have only dense inputs. tests/ort/behaviour/test_sparse.py compares this operator.
SPARSE = {"com.microsoft::SparseToDenseMatMul"}


class Variant(NamedTuple):
    """A version of an operator, with one of ORT's kernels for it."""

    schema: Any
    opsets: range
    types: dict[str, list[str]]
    """By constraint, such as {"T": ["tensor(float)"]}."""


def qualified(domain, name):
    return f"{domain}::{name}" if domain else name


@functools.cache
def schemas():
    """By qualified name, oldest first."""
    found = defaultdict(list)
    for schema in sorted(ort.get_all_operator_schema(), key=lambda schema: schema.since_version):
        found[qualified(schema.domain, schema.name)].append(schema)
    return dict(found)


@functools.cache
def newest_opset(domain):
    versions = (s.since_version for group in schemas().values() for s in group if s.domain == domain)
    return max(versions)


@functools.cache
def _kernels():
    found = defaultdict(list)
    for kernel in ort.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            found[qualified(kernel.domain, kernel.op_name)].append(kernel)
    return found


def _runs_without_kernel(schema):
    """ORT makes initializers of constants, and inlines the operators that ONNX defines as functions."""
    if schema.deprecated or not onnx.defs.has(schema.name, schema.since_version, schema.domain):
        return False
    standard = onnx.defs.get_schema(schema.name, schema.since_version, schema.domain)
    return schema.name == "Constant" or standard.has_function or standard.has_context_dependent_function


def _types(schema, kernel_types):
    """ORT also runs float16, between casts, on a kernel for float."""
    types = {}
    for constraint in schema.type_constraints:
        allowed = set(constraint.allowed_type_strs)
        taken = set(kernel_types.get(constraint.type_param_str, allowed))
        if any("map(" in text for text in taken):  # which kernels spell otherwise than schemas
            taken = allowed
        if "tensor(float)" in taken:
            taken.add("tensor(float16)")
        types[constraint.type_param_str] = sorted(t for t in allowed & taken if "complex" not in t)
    return types


@functools.cache
def variants(name):
    found = []
    group = schemas().get(name, [])
    for schema, successor in zip(group, [*group[1:], None], strict=False):
        since = schema.since_version
        end = successor.since_version if successor else newest_opset(schema.domain) + 1
        usual = not schema.domain and end > OLDEST_USUAL_OPSET
        opsets = range(max(since, OLDEST_USUAL_OPSET) if usual else since, end)
        kernels = [k for k in _kernels()[name] if k.version_range[0] <= since <= k.version_range[1]]
        choices = [kernel.type_constraints for kernel in kernels] or [{}] * _runs_without_kernel(schema)
        found += [Variant(schema, opsets, _types(schema, choice)) for choice in choices]
    usable = [v for v in found if v.opsets and all(v.types.values()) and not v.schema.deprecated]
    return sorted(usable, key=lambda variant: (variant.opsets.start, sorted(variant.types.items())))


@functools.cache
def operators():
    names = (qualified(op.domain, op.name) for op in lissom_operators())
    return [name for name in names if variants(name) and name not in NEVER_RUN | SPARSE]
