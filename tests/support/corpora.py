"""Made-up corpora in which every token has an id of its own, so that any row can be traced to its source."""

import gzip
import struct
from collections import namedtuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from propeller_data.options import ExampleOptions
from propeller_data.shards.manifest import Manifest
from propeller_data.shards.records import Document
from propeller_data.shards.shard_set import open_corpus
from propeller_data.shards.writer import ShardWriter, pack_blocks
from propeller_data.streams.held_out import held_out_batches
from propeller_data.streams.pretraining import PretrainStream
from propeller_data.tokens import TokenSpace

PAD, CLS, SEP, MASK, UNK = range(5)
FIRST_ID = 5
Row = namedtuple("Row", "shown original types targets first second label")

_SCHEMA = """
name: "oracle.proto" syntax: "proto3"
message_type { name: "Int64List" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "FloatList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Feature" oneof_decl { name: "kind" }
  field { name: "float_list" number: 2 type_name: ".FloatList" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: ".Int64List" oneof_index: 0 } }
message_type { name: "FeatureList"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: ".Feature" } }
message_type { name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: ".Features.FeatureEntry" }
  nested_type { name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: ".Feature" } } }
message_type { name: "FeatureLists"
  field { name: "feature_list" number: 1 label: LABEL_REPEATED type_name: ".FeatureLists.FeatureListEntry" }
  nested_type { name: "FeatureListEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: ".FeatureList" } } }
message_type { name: "SequenceExample"
  field { name: "context" number: 1 type_name: ".Features" }
  field { name: "feature_lists" number: 2 type_name: ".FeatureLists" } }
"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
FullExample = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("SequenceExample"))
"""The whole schema, as protobuf itself reads and writes it."""


def sentences_of(document, name):
    return [
        part.tolist() for part in np.split(getattr(document, name), np.cumsum(document.sentence_lengths))
    ][:-1]


def full_example(txt, segs):
    example = FullExample()
    for key, sentences in (("txt", txt), ("segs", segs)):
        features = example.feature_lists.feature_list[key].feature
        for sentence in sentences:
            feature = features.add()
            feature.int64_list.SetInParent()
            feature.int64_list.value.extend(sentence)
    return example


def framed(*records):
    return b"".join(struct.pack("<i", len(record)) + record for record in records)


def write_upstream(path, documents):
    """One gzip stream and no manifest, written without our encoder."""
    examples = (full_example(sentences_of(d, "token_ids"), sentences_of(d, "segs")) for d in documents)
    path.write_bytes(gzip.compress(framed(*(example.SerializeToString() for example in examples)), 3))
    return path


def write_built(folder, train, valid=(), shards=1, vocab_fingerprint="made-up"):
    folder.mkdir(parents=True, exist_ok=True)
    entries = {"train": [], "valid": []}
    parts = [("train", number, train[number::shards]) for number in range(shards)]
    for split, number, documents in parts + ([("valid", 0, valid)] if valid else []):
        with ShardWriter(folder / f"{split}-{number:05}.gz") as writer:
            for block in pack_blocks(documents):
                writer.add(block)
        entries[split].append(writer.entry)
    counts = np.bincount(np.concatenate([document.token_ids for document in train]))
    Manifest(
        **entries,
        token_counts=counts,
        vocab_fingerprint=vocab_fingerprint,
        vocab_size=len(counts),
        rules="bert",
    ).save(folder)
    return folder


class Text:
    """`shape` has a list for each document, of a list for each sentence, of the lengths of its units."""

    def __init__(self, shape, first_id=FIRST_ID, labels=None):
        self.documents = []
        places = [np.full((first_id, 3), -1)]
        next_id, sentence_count, unit_count = first_id, 0, 0
        for number, sentences in enumerate(shape):
            lengths = np.array([sum(units) for units in sentences], int)
            unit_lengths = [length for units in sentences for length in units]
            segs = np.repeat([index for units in sentences for index in range(len(units))], unit_lengths)
            label = labels[number] if labels else None
            self.documents.append(Document(next_id + np.arange(len(segs)), segs, lengths, label))
            sentence_numbers = np.repeat(sentence_count + np.arange(len(lengths)), lengths)
            unit_numbers = np.repeat(unit_count + np.arange(len(unit_lengths)), unit_lengths)
            places.append(np.stack([np.full(len(segs), number), sentence_numbers, unit_numbers], axis=1))
            next_id += len(segs)
            sentence_count += len(lengths)
            unit_count += len(unit_lengths)
        self.document_of, self.sentence_of, self.unit_of = np.concatenate(places).T
        self.ids = np.arange(first_id, next_id)
        self.space = TokenSpace(next_id, PAD, CLS, SEP, MASK, UNK)

    @classmethod
    def random(cls, documents, sentences=(1, 30), units=(1, 25), seed=0, **more):
        rng = np.random.default_rng(seed)
        shape = [
            [
                rng.choice([1, 1, 1, 2, 2, 4], rng.integers(*units)).tolist()
                for _ in range(rng.integers(*sentences))
            ]
            for _ in range(documents)
        ]
        return cls(shape, **more)

    def build(self, folder, shards=1):
        self.corpus = open_corpus(str(write_built(folder, self.documents, shards=shards)))
        return self

    def stream(self, seed=0, num_workers=0, **options):
        chosen = ExampleOptions(**options)
        return PretrainStream([self.corpus], chosen, self.space, seed=seed, num_workers=num_workers)

    def one_pass(self, **options):
        chosen = ExampleOptions(**options)
        return rows_of(held_out_batches(self.corpus, chosen, self.space, batch_rows=100, max_examples=None))


def rows_of(batches):
    rows = []
    for batch in batches:
        original = batch.token_ids.copy()
        original[batch.target_positions] = batch.target_ids
        is_target = np.isin(np.arange(len(original)), batch.target_positions)
        ends = np.cumsum(batch.lengths)
        for start, end, label in zip(ends - batch.lengths, ends, batch.pair_labels.tolist(), strict=True):
            shown, ids, types = (a[start:end].tolist() for a in (batch.token_ids, original, batch.type_ids))
            targets = np.flatnonzero(is_target[start:end]).tolist()
            sep = types.count(0) - 1
            rows.append(Row(shown, ids, types, targets, ids[1:sep], ids[sep + 1 : -1], label))
    return rows


def rows_in(steps):
    return rows_of(batch for step in steps for batch in step.batches)
