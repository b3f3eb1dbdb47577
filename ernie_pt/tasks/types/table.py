"""The task types, by the name that task files and stored heads give them."""

from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import TaskType
from ernie_pt.tasks.types.classification import Classification
from ernie_pt.tasks.types.embedding import Embedding
from ernie_pt.tasks.types.multilabel import MultiLabel
from ernie_pt.tasks.types.ranking import Ranking
from ernie_pt.tasks.types.regression import Regression
from ernie_pt.tasks.types.span import Span
from ernie_pt.tasks.types.tagging import Tagging

TYPES: dict[str, TaskType] = {
    "classification": Classification(),
    "regression": Regression(),
    "ranking": Ranking(),
    "tagging": Tagging(),
    "span": Span(),
    "multilabel": MultiLabel(),
    "embedding": Embedding(),
}


def type_of(task: Task) -> TaskType:
    """Look up the type of a task that has a head, as all but masked words do."""
    return TYPES[task.task_type]


def gives_vectors(task: Task) -> bool:
    """Tell whether the task trains the encoder's own vectors, with no layer above them."""
    return not task.is_masked_words and type_of(task).head_use == "vectors"
