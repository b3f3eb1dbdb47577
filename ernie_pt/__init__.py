"""Pretrain, distil and fine-tune ERNIE-style encoders on PaddlePaddle."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ernie_pt import old_paths as _old_paths  # noqa: F401  # importing it serves them
from ernie_pt.host.cpu import choose_mkl_path as _choose_mkl_path
from ernie_pt.host.paddle_build import guard_imports as _guard_imports

_choose_mkl_path()
_guard_imports()

# Names load on first use, so that the data commands never import Paddle.
_HOMES = {
    "ErnieConfig": "model.config",
    "ErnieModel": "model.nn.ernie",
    "ErnieModelForPretraining": "model.nn.pretraining",
    "ErnieTokenizer": "tokenizer.tokenizer",
    "ErnieTinyTokenizer": "tokenizer.tokenizer",
    "InputError": "errors",
    "PretrainOptions": "jobs.language.options",
    "pretrain": "jobs.pretrain.job",
    "DistillOptions": "jobs.distill.options",
    "distill": "jobs.distill.job",
    "FinetuneOptions": "jobs.finetune.options",
    "finetune": "jobs.finetune.job",
    "CompareOptions": "jobs.compare.options",
    "compare": "jobs.compare.job",
    "CompressOptions": "jobs.compress.options",
    "compress": "jobs.compress.job",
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
    "load": "jobs.use.loaded",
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

if TYPE_CHECKING:  # editors and type checkers do not run `__getattr__`
    from ernie_pt.errors import InputError as InputError
    from ernie_pt.jobs.common.options import EncodeOptions as EncodeOptions
    from ernie_pt.jobs.common.options import EvaluateOptions as EvaluateOptions
    from ernie_pt.jobs.common.options import FillMaskOptions as FillMaskOptions
    from ernie_pt.jobs.common.options import GenerateOptions as GenerateOptions
    from ernie_pt.jobs.common.options import PredictOptions as PredictOptions
    from ernie_pt.jobs.compare.job import compare as compare
    from ernie_pt.jobs.compare.options import CompareOptions as CompareOptions
    from ernie_pt.jobs.compress.job import compress as compress
    from ernie_pt.jobs.compress.options import CompressOptions as CompressOptions
    from ernie_pt.jobs.distill.job import distill as distill
    from ernie_pt.jobs.distill.options import DistillOptions as DistillOptions
    from ernie_pt.jobs.doctor import DoctorOptions as DoctorOptions
    from ernie_pt.jobs.doctor import doctor as doctor
    from ernie_pt.jobs.export.job import ExportOptions as ExportOptions
    from ernie_pt.jobs.export.job import export as export
    from ernie_pt.jobs.extend import ExtendOptions as ExtendOptions
    from ernie_pt.jobs.extend import extend as extend
    from ernie_pt.jobs.finetune.job import finetune as finetune
    from ernie_pt.jobs.finetune.options import FinetuneOptions as FinetuneOptions
    from ernie_pt.jobs.fit.job import fit as fit
    from ernie_pt.jobs.fit.options import FitOptions as FitOptions
    from ernie_pt.jobs.inspect.job import InspectOptions as InspectOptions
    from ernie_pt.jobs.inspect.job import inspect as inspect
    from ernie_pt.jobs.language.options import PretrainOptions as PretrainOptions
    from ernie_pt.jobs.pretrain.job import pretrain as pretrain
    from ernie_pt.jobs.report import ReportOptions as ReportOptions
    from ernie_pt.jobs.report import report as report
    from ernie_pt.jobs.use.encode import encode as encode
    from ernie_pt.jobs.use.evaluate import evaluate as evaluate
    from ernie_pt.jobs.use.fill_mask import fill_mask as fill_mask
    from ernie_pt.jobs.use.generate import generate as generate
    from ernie_pt.jobs.use.loaded import load as load
    from ernie_pt.jobs.use.predict import predict as predict
    from ernie_pt.model.config import ErnieConfig as ErnieConfig
    from ernie_pt.model.nn.ernie import ErnieModel as ErnieModel
    from ernie_pt.model.nn.pretraining import ErnieModelForPretraining as ErnieModelForPretraining
    from ernie_pt.prepare.build import BuildOptions as BuildOptions
    from ernie_pt.prepare.build import build_shards as build_shards
    from ernie_pt.prepare.vocab import VocabOptions as VocabOptions
    from ernie_pt.prepare.vocab import train_vocab as train_vocab
    from ernie_pt.tokenizer.tokenizer import ErnieTinyTokenizer as ErnieTinyTokenizer
    from ernie_pt.tokenizer.tokenizer import ErnieTokenizer as ErnieTokenizer
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
