"""Lists the tasks. It names their code by strings, so a task is imported only when it is used."""

import pkgutil
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """Where a task's code is, as "module:name", and what must be known before it is imported.

    Attributes:
      task: Its subclass of `Task`.
      estimator: Its subclass of `Estimator`.
      predictor: The half of that which answers, if it can be imported without scikit-learn.
      file_form: Its subclass of `FileForm`, if its outputs are spelled otherwise in files.
      check: A function that raises if a file's `Examples` cannot be learned under the `Options`.
      readers: Its own subclasses of `Reader`, which are offered a file before the built-in ones.
        Their modules and that of `check` must not import JAX.
      reads: Another task whose files it takes too.
      options: The options that it takes, of those that only some tasks do.
    """

    task: str
    estimator: str
    file_form: str = "structjax.app.protocols.file_form:FileForm"
    check: str | None = None
    readers: tuple[str, ...] = ()
    reads: str | None = None
    options: tuple[str, ...] = ()
    predictor: str | None = None


_OF_TOKENS = ("dropout", "window", "gazetteer", "templates", "word_features")

TASKS = {
    "labels": Entry(
        task="structjax.app.tasks.labels.task:LabelTask",
        estimator="structjax.app.tasks.labels.estimator:LabelVectorClassifier",
        predictor="structjax.app.tasks.labels.predictor:LabelPredictor",
        file_form="structjax.app.tasks.labels.file_form:LabelFiles",
        check="structjax.app.tasks.labels.checks:check_examples",
        options=("nonempty", "hierarchy", "find_rules"),
    ),
    "sequence": Entry(
        task="structjax.app.tasks.sequence.task:SequenceTask",
        estimator="structjax.app.tasks.sequence.estimator:SequenceTagger",
        predictor="structjax.app.tasks.sequence.predictor:TagPredictor",
        file_form="structjax.app.tasks.sequence.file_form:SequenceFiles",
        check="structjax.app.tasks.sequence.checks:check_examples",
        options=("order", "scheme", "tag_names", "unknown", *_OF_TOKENS),
    ),
    "spans": Entry(
        task="structjax.app.tasks.spans.task:SpanTask",
        estimator="structjax.app.tasks.spans.estimator:SpanRecognizer",
        file_form="structjax.app.tasks.spans.file_form:SpanFiles",
        check="structjax.app.tasks.spans.checks:check_examples",
        reads="sequence",
        options=_OF_TOKENS,
    ),
    "tree": Entry(
        task="structjax.app.tasks.tree.task:TreeTask",
        estimator="structjax.app.tasks.tree.estimator:TreeParser",
        check="structjax.app.tasks.tree.checks:check_examples",
    ),
    "dependency": Entry(
        task="structjax.app.tasks.dependency.task:DependencyTask",
        estimator="structjax.app.tasks.dependency.estimator:DependencyParser",
        check="structjax.app.tasks.dependency.checks:check_examples",
    ),
    "conversation": Entry(
        task="structjax.app.tasks.conversation.task:ConversationTask",
        estimator="structjax.app.tasks.conversation.estimator:ConversationTagger",
        check="structjax.app.tasks.conversation.checks:check_examples",
        readers=("structjax.app.tasks.conversation.reader:ConversationTable",),
        options=("group", "links", "speaker", "time"),
    ),
}


def task_class(name: str) -> Any:
    """Returns a task's subclass of `Task`."""
    return pkgutil.resolve_name(TASKS[name].task)


def estimator_class(name: str) -> Any:
    """Returns a task's subclass of `Estimator`."""
    return pkgutil.resolve_name(TASKS[name].estimator)


def file_form(name: str) -> Any:
    """Returns a task's `FileForm`."""
    return pkgutil.resolve_name(TASKS[name].file_form)()


def reader_classes(name: str | None) -> list[Any]:
    """Returns the readers that one task brings, or with None those of all tasks."""
    entries = (entry for task, entry in TASKS.items() if name in (None, task))
    return [pkgutil.resolve_name(reader) for entry in entries for reader in entry.readers]


def check_examples(examples: Any, options: Any) -> None:
    """Raises if a file's training examples make no sense for their task, or are past a limit."""
    if check := TASKS[examples.task].check:
        pkgutil.resolve_name(check)(examples, options)


def foreign_options(name: str) -> list[str]:
    """Returns the options that other tasks take, and this one does not."""
    claimed = dict.fromkeys(option for entry in TASKS.values() for option in entry.options)
    return [option for option in claimed if option not in TASKS[name].options]
