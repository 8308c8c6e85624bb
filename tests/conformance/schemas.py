"""The onnx package's schemas."""

from collections import defaultdict

import onnx

OLDEST_OPSET = 7  # of the default domain

HISTORY = defaultdict(list)  # by domain and name, the oldest first
for _schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
    HISTORY[_schema.domain, _schema.name].append(_schema)


def in_force(domain, name):
    """The versions that a model of a supported opset can name."""
    versions = HISTORY[domain, name]
    replaced = [schema for schema in versions if not domain and schema.since_version <= OLDEST_OPSET][:-1]
    return versions[len(replaced) :]


def first_opset(schema):
    return schema.since_version if schema.domain else max(schema.since_version, OLDEST_OPSET)
