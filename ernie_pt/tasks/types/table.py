"""The task types, by the name that task files and stored heads give them."""

from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import TaskType
from ernie_pt.tasks.types.classification import Classification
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
}


def type_of(task: Task) -> TaskType:
    """Look up the type of a task that has a head, as all but masked words do."""
    return TYPES[task.task_type]
