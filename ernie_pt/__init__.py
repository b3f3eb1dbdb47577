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
    "PretrainOptions": "jobs.language.options",
    "pretrain": "jobs.pretrain.job",
    "DistillOptions": "jobs.distill.options",
    "distill": "jobs.distill.job",
    "FinetuneOptions": "jobs.finetune.options",
    "finetune": "jobs.finetune.job",
    "PredictOptions": "jobs.common.options",
    "predict": "jobs.use.predict",
    "FillMaskOptions": "jobs.common.options",
    "fill_mask": "jobs.use.fill_mask",
    "EvaluateOptions": "jobs.common.options",
    "evaluate": "jobs.use.evaluate",
    "EncodeOptions": "jobs.common.options",
    "encode": "jobs.use.encode",
    "GenerateOptions": "jobs.common.options",
    "generate": "jobs.use.generate",
    "FitOptions": "jobs.fit.options",
    "fit": "jobs.fit.job",
    "InspectOptions": "jobs.inspect.job",
    "inspect": "jobs.inspect.job",
    "BuildOptions": "prepare.build",
    "build_shards": "prepare.build",
    "VocabOptions": "prepare.vocab",
    "train_vocab": "prepare.vocab",
    "ExportOptions": "jobs.export.job",
    "export": "jobs.export.job",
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
