"""The settings of the tagger's jobs that read a corpus and then do more."""

from embedlab.core.settings import setting
from embedlab.tagger.settings import PrepareSettings, TrainSettings


class TaggerTrainSettings(TrainSettings, PrepareSettings):
    """How a tagger is trained, and how its corpus is read if it is not yet prepared."""


class TaggerEvaluateSettings(PrepareSettings):
    """How a tagger is scored, and how its corpus is read if it is not yet prepared."""

    whole: bool = setting(False, "Score every sentence as the test set, whatever its split.")
    by_label: bool = setting(False, "Also print each label's precision, recall and F1.")
