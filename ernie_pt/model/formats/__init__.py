"""Model folders in upstream ERNIE's, PaddleNLP's and Hugging Face's layouts."""

from ernie_pt.model.formats.new_config import read_new_config
from ernie_pt.model.formats.pickles import write_pdparams
from ernie_pt.model.formats.read import read_model
from ernie_pt.model.formats.upstream import ernie_config, write_ernie
from ernie_pt.model.stored import StoredModel

__all__ = ["StoredModel", "ernie_config", "read_model", "read_new_config", "write_ernie", "write_pdparams"]
