"""The modules from which earlier releases offered their names, and where those names are now."""

from propeller_data.old_paths import OldPaths

OLD_PATHS = OldPaths(
    "ernie_pt",
    {
        "jobs.distill:distill": "jobs.distill.job:distill",
        "jobs.distill_options": "jobs.distill.options",
        "jobs.distill_summary": "jobs.distill.summary",
        "jobs.encode": "jobs.use.encode",
        "jobs.evaluate": "jobs.use.evaluate",
        "jobs.export:ExportOptions": "jobs.export.job:ExportOptions",
        "jobs.export:export": "jobs.export.job:export",
        "jobs.fill_mask": "jobs.use.fill_mask",
        "jobs.finetune:finetune": "jobs.finetune.job:finetune",
        "jobs.finetune_options": "jobs.finetune.options",
        "jobs.finetune_options:PredictOptions": "jobs.common.options:PredictOptions",
        "jobs.fit:FitResult": "jobs.fit.job:FitResult",
        "jobs.fit:fit": "jobs.fit.job:fit",
        "jobs.fit_options": "jobs.fit.options",
        "jobs.generate": "jobs.use.generate",
        "jobs.inspect:InspectOptions": "jobs.inspect.job:InspectOptions",
        "jobs.inspect:inspect": "jobs.inspect.job:inspect",
        "jobs.predict": "jobs.use.predict",
        "jobs.pretrain:pretrain": "jobs.pretrain.job:pretrain",
        "jobs.pretrain_options": "jobs.language.options",
        "jobs.use_options": "jobs.common.options",
        "kernels.rows": "kernels.sequences",
        "kernels.rows:Heads": "kernels.sequences:AttentionSpec",
        "kernels.rows:Rows": "kernels.sequences:Sequences",
        "model.ernie": "model.nn.ernie",
        "model.pretraining": "model.nn.pretraining",
        "text.build": "prepare.build",
        "text.tokenizer": "tokenizer.tokenizer",
        "text.vocab": "prepare.vocab",
    },
)
