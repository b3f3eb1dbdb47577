"""Parquet and Arrow files, a batch of rows at a time, through pyarrow."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from ernie_pt.errors import InputError
from ernie_pt.text.formats.extras import import_extra
from ernie_pt.text.formats.json_stream import MAX_VALUE_CHARACTERS
from ernie_pt.text.source import Columns, Record, Records, Source, column_key

_LAYOUTS = {"parquet": "Parquet", "arrow": "Arrow", "arrow_stream": "Arrow"}
_BATCH_BYTES, _BATCH_ROWS = 1 << 20, 1024


def is_columnar(source: Source) -> bool:
    """Tell Parquet and Arrow by their first bytes, which takes no pyarrow."""
    return source.kind in _LAYOUTS


def read_if_columnar(source: Source, columns: Columns) -> Records | None:
    """Read the file if it is Parquet or Arrow. Classes that `datasets` stored as numbers get their names."""
    if not is_columnar(source):
        return None
    with _opened(source) as (arrow, file):
        schema = _schema(arrow, source, file)
    classes = _class_names(schema)
    rows = _records(source, columns, _chosen(schema.names, columns), {} if columns.verbatim else classes)
    return Records(_LAYOUTS[str(source.kind)], rows, schema.names, classes)


@contextmanager
def _opened(source: Source) -> Iterator[tuple[Any, IO[bytes]]]:
    """Give pyarrow and the open file, and explain what pyarrow raises."""
    arrow = import_extra("pyarrow", "arrow", source.name)
    if source.kind == "parquet":
        import_extra("pyarrow.parquet", "arrow", source.name)
    with source.seekable() as file:
        try:
            yield arrow, file
        except (arrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
            raise InputError(
                f"{source.name}: the {_LAYOUTS[str(source.kind)]} data is damaged or cut short "
                f"({str(error).strip()!r:.200}). Copy or download the file again."
            ) from None


def _schema(arrow: Any, source: Source, file: IO[bytes]) -> Any:
    if source.kind == "parquet":
        return arrow.parquet.ParquetFile(file).schema_arrow
    return (arrow.ipc.open_file if source.kind == "arrow" else arrow.ipc.open_stream)(file).schema


def _chosen(names: list[str], columns: Columns) -> list[str]:
    """Choose the columns to load: all if a wanted one is missing, so that the message can list them."""
    wanted = set(map(column_key, columns.wanted))
    if columns.optional is None or not wanted <= set(map(column_key, names)):
        return names
    keys = wanted | set(map(column_key, columns.optional))
    return [name for name in names if column_key(name) in keys] or names


def _batches(arrow: Any, source: Source, file: IO[bytes], names: list[str]) -> Iterator[Any]:
    if source.kind == "parquet":
        # Without a buffer size, a whole row group is read at once, and many files are one group.
        parquet = arrow.parquet.ParquetFile(file, buffer_size=_BATCH_BYTES, pre_buffer=False)
        groups = [parquet.metadata.row_group(n) for n in range(parquet.num_row_groups)]
        for number, group in enumerate(groups):
            chunks = map(group.column, range(group.num_columns))
            size = sum(c.total_uncompressed_size for c in chunks if c.path_in_schema.startswith(tuple(names)))
            if size > MAX_VALUE_CHARACTERS * max(group.num_rows, 1):
                raise InputError(
                    f"{source.name}: its rows have over {MAX_VALUE_CHARACTERS:,} bytes each, counted after "
                    "decompression. Break them into shorter ones."
                )
            rows = _rows_together(group.num_rows, size)
            yield from parquet.iter_batches(rows, [number], names, use_threads=False)
        return
    if source.kind == "arrow":
        reader = arrow.ipc.open_file(file)
        stored = map(reader.get_batch, range(reader.num_record_batches))
    else:
        stored = arrow.ipc.open_stream(file)
    for whole in stored:
        batch = whole.select([n for n, name in enumerate(whole.schema.names) if name in names])
        batch.validate(full=True)  # Arrow's readers trust a file's offsets
        rows = _rows_together(batch.num_rows, batch.get_total_buffer_size())
        yield from (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))


def _rows_together(rows: int, size: int) -> int:
    return max(1, min(_BATCH_ROWS, rows * _BATCH_BYTES // max(size, 1)))


def _records(
    source: Source, columns: Columns, names: list[str], classes: dict[str, list[str]]
) -> Iterator[Record]:
    wanted, prefix = set(map(column_key, columns.wanted)), f"{source.name}, row "
    count = reported = 0
    report = source.on_bytes or (lambda count: None)
    with _opened(source) as (arrow, file):
        for batch in _batches(arrow, source, file, names):
            own = batch.schema.names
            keys = [column_key(name) for name in own]
            cells = [
                _cells(arrow, each, key in wanted) for key, each in zip(keys, batch.columns, strict=True)
            ]
            for index, key in enumerate(keys):
                if key in classes:
                    cells[index] = [_named(cell, classes[key]) for cell in cells[index]]
            rows = enumerate(zip(*cells, strict=True), count + 1)
            if len(set(keys)) == len(keys):
                yield from (Record(f"{prefix}{n}", dict(zip(keys, row, strict=True))) for n, row in rows)
            else:
                yield from (Record.of(f"{prefix}{n}", list(zip(own, row, strict=True))) for n, row in rows)
            count += batch.num_rows
            report(step := max(file.tell() - reported, 0))
            reported += step
        report(os.fstat(file.fileno()).st_size - reported)


def _cells(arrow: Any, column: Any, is_wanted: bool) -> list[Any]:
    """Convert a column to the values that JSON would give."""
    kind, types = column.type, arrow.types
    is_bytes = types.is_binary(kind) or types.is_large_binary(kind)  # as Hive and Impala store text
    if types.is_temporal(kind) or types.is_decimal(kind) or (is_bytes and is_wanted):
        column = column.cast(arrow.large_string())
    return column.to_pylist()


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Read the names of each ClassLabel column, or list of them, from the note that `datasets` leaves."""
    found = {}
    with suppress(KeyError, TypeError, AttributeError, ValueError, RecursionError):
        for name, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and inner.get("names"):
                found[column_key(name)] = [str(each) for each in inner["names"]]
    return found


def _named(cell: Any, names: list[str]) -> Any:
    """Replace class numbers by names. `datasets` writes -1 for a row that has no label."""
    if isinstance(cell, list):
        return [_named(item, names) for item in cell]
    if type(cell) is not int or cell >= len(names):
        return cell
    return names[cell] if cell >= 0 else None
