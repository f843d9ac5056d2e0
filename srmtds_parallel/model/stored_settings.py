"""The settings in a model file. Reading them loads no kernel."""

from .. import registry
from ..settings import DECLARATIONS, Settings
from ..support.declarations import LEARNER
from . import file
from .file.parts import refuse_unknown

STORED_SETTINGS = (LEARNER, "missing", "weight")
ONLY_PREDICTS = "was written by export, and only predicts. Use the model that it came from"


def settings_in(body: file.Body, name: str) -> Settings:
    with file.blamed_on(name):
        refuse_unknown(body["settings"], DECLARATIONS, "setting")
        refuse_unknown([body["settings"]["learner"]], registry.LEARNERS, "learner")
        refuse_unknown([body["settings"].get("task", Settings.task)], registry.TASKS, "task")
        return Settings.of(body["settings"])
