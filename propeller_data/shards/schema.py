"""Upstream's `SequenceExample`, declared so that protobuf leaves each `Feature` as bytes for numpy."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
# message: (field, type, repeated), numbered from 1. On the wire a map is a list of (key, value) entries.
_MESSAGES = {
    "SequenceExample": [("context", "Features", False), ("feature_lists", "FeatureLists", False)],
    "Features": [("entries", "FeatureEntry", True)],
    "FeatureEntry": [("key", "bytes", False), ("value", "bytes", False)],
    "FeatureLists": [("entries", "FeatureListEntry", True)],
    "FeatureListEntry": [("key", "bytes", False), ("value", "FeatureList", False)],
    "FeatureList": [("features", "bytes", True)],
}


def _declare() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="shard.proto", package="propeller", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind, repeated) in enumerate(fields, 1):
            label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label, type=_Field.TYPE_BYTES)
            if kind != "bytes":
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".propeller.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("propeller.SequenceExample"))


SequenceExample = _declare()
