"""The folder of an ONNX export: the graph's file, its inputs and outputs, and the record beside it."""

from dataclasses import dataclass
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.formats.upstream import config_settings, ernie_config
from ernie_pt.model.settings import blame
from ernie_pt.model.stored import StoredModel
from ernie_pt.model.tensors import Head
from propeller_data.json_file import read_json_object, write_json
from propeller_data.versions import refuse_newer

GRAPH_FILE = "model.onnx"
RECORD_FILE = "ernie_onnx.json"
INPUTS = IDS, MASK, TYPES = "input_ids", "attention_mask", "token_type_ids"
OUTPUTS = LOGITS, STATES, POOLED, WORD_LOGITS = "logits", "last_hidden_state", "pooler_output", "word_logits"

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class OnnxModel(StoredModel):
    """A model whose weights are all in its graph, so that `weights` is empty."""

    outputs: tuple[str, ...] = ()
    max_seqlen: int | None = None
    """The row length of the run that made the model, if that is known."""

    def has(self, head: Head) -> bool:
        if head == "pooler":  # a task's graph has all that its head reads
            return POOLED in self.outputs or LOGITS in self.outputs
        return head == "MLM head" and WORD_LOGITS in self.outputs


def is_onnx_folder(path: str | Path) -> bool:
    """Tell whether `path` is a folder that `export --format onnx` wrote."""
    return (Path(path) / RECORD_FILE).is_file()


def write_record(folder: Path, config: ErnieConfig, outputs: list[str], max_seqlen: int | None) -> None:
    """Describe the folder's graph."""
    record = {"format_version": _FORMAT_VERSION, "outputs": outputs, "max_seqlen": max_seqlen}
    write_json(folder / RECORD_FILE, record | {"config": config_settings(config)})


def read_onnx_model(folder: Path) -> OnnxModel:
    """Read the folder's record, without opening its graph."""
    record = read_json_object(folder / RECORD_FILE)
    version, outputs, length, config = map(record.get, ("format_version", "outputs", "max_seqlen", "config"))
    with blame(folder / RECORD_FILE):
        refuse_newer("it", version, _FORMAT_VERSION)
        if type(version) is not int or not isinstance(config, dict):
            raise InputError("expected a format_version and a config.")
        if not isinstance(outputs, list) or not all(name in OUTPUTS for name in outputs):
            raise InputError(f"outputs must list some of {', '.join(OUTPUTS)}.")
        if length is not None and (type(length) is not int or length < 1):
            raise InputError(f"max_seqlen cannot be {length!r:.60}.")
        return OnnxModel(ernie_config(config), {}, folder, outputs=tuple(outputs), max_seqlen=length)
