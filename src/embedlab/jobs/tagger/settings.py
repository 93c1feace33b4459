"""The settings of the `tagger` commands that also read a corpus, or unlabelled texts."""

from pathlib import Path

from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.registry_settings import RegistrySettings
from embedlab.jobs.training.settings import SearchSettings
from embedlab.settings import setting
from embedlab.tagger.settings import PrepareSettings, ScoreSettings, TextSettings, TrainSettings


class TaggerTrainSettings(RegistrySettings, SearchSettings, TrainSettings, PrepareSettings):
    """These settings say how a tagger is trained, and how an unprepared corpus is read."""

    SEARCHABLE = (
        *("dim", "depth", "dropout", "epochs", "learning_rate", "feature_learning_rate"),
        *("min_batch_size", "max_batch_size", "batch_accel", "augment"),
        *("encoder_learning_rate", "frozen_layers"),
    )

    vectors: Path | None = setting(
        None,
        "Use these pretrained word vectors, of any width. Give a UTF-8 vector file, or an export "
        "of one table.",
    )
    init_from: Path | None = setting(
        None,
        "Go on training this earlier tagger, given as a folder, an MLflow URI or another entry's "
        "name. The corpus may have new words and labels.",
    )

    def files(self) -> dict[str, Path]:
        files = super().files()
        if self.vectors:
            from embedlab.vectors.formats.registry import companions  # `--help` needs no NumPy.

            files |= numbered("vector_labels", companions(self.vectors))
        return files


class TaggerDistilSettings(RegistrySettings, TextSettings, TrainSettings, PrepareSettings):
    """These settings say how the student is trained, and how the texts and the corpus are read."""


class TaggerSuggestSettings(TextSettings):
    """These settings say how many documents are suggested, and how the texts are read."""

    count: int = setting(100, "Suggest this many documents.", ge=1)


class TaggerEvaluateSettings(ScoreSettings, PrepareSettings):
    """These settings say how a tagger is scored, and how an unprepared corpus is read."""

    raw: bool = setting(False, "Start from the raw text, and score words and sentences too.")
    whole: bool = setting(False, "Score every sentence as the test set, whatever its split.")
    by_label: bool = setting(False, "Also print each label's precision, recall and F1.")
