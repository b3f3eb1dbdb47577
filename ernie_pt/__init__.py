"""Pretrain, distil and fine-tune ERNIE-style encoders on PaddlePaddle."""

from importlib import import_module
from typing import Any

from ernie_pt.host.cpu import choose_mkl_path as _choose_mkl_path

_choose_mkl_path()

# Names load on first use, so that the data commands never import Paddle.
_HOMES = {
    "ErnieConfig": "model.config",
    "ErnieModel": "model.nn.ernie",
    "ErnieModelForPretraining": "model.nn.pretraining",
    "ErnieTokenizer": "tokenizer.tokenizer",
    "InputError": "errors",
    "PretrainOptions": "jobs.pretrain_options",
    "pretrain": "jobs.pretrain",
    "DistillOptions": "jobs.distill_options",
    "distill": "jobs.distill",
    "FinetuneOptions": "jobs.finetune_options",
    "finetune": "jobs.finetune",
    "PredictOptions": "jobs.finetune_options",
    "predict": "jobs.predict",
    "FillMaskOptions": "jobs.use_options",
    "fill_mask": "jobs.fill_mask",
    "EvaluateOptions": "jobs.use_options",
    "evaluate": "jobs.evaluate",
    "EncodeOptions": "jobs.use_options",
    "encode": "jobs.encode",
    "GenerateOptions": "jobs.use_options",
    "generate": "jobs.generate",
    "FitOptions": "jobs.fit_options",
    "fit": "jobs.fit",
    "InspectOptions": "jobs.inspect",
    "inspect": "jobs.inspect",
    "BuildOptions": "prepare.build",
    "build_shards": "prepare.build",
    "VocabOptions": "prepare.vocab",
    "train_vocab": "prepare.vocab",
    "ExportOptions": "jobs.export",
    "export": "jobs.export",
    "ExtendOptions": "jobs.extend",
    "extend": "jobs.extend",
    "ReportOptions": "jobs.report",
    "report": "jobs.report",
    "DoctorOptions": "jobs.doctor",
    "doctor": "jobs.doctor",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
