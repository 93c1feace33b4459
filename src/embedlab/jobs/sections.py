"""The sections of `params.yaml`. `dvc.yaml` has a `foreach` stage for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from embedlab.arrays.settings import BuildSettings as ArraysSettings
from embedlab.arrays.settings import NormaliseSettings, ProbeSettings, SeedotSettings
from embedlab.core.settings import Settings
from embedlab.jobs.kge_settings import KgePredictSettings, KgeTrainSettings
from embedlab.jobs.tagger_settings import TaggerTrainSettings
from embedlab.kge.settings import PrepareSettings
from embedlab.tagger.settings import PrepareSettings as CorpusSettings
from embedlab.vectors.settings import ExtractSettings, QuantiseSettings


@dataclass(frozen=True)
class Section:
    settings: type[Settings]
    folder: str
    """Holds each entry's output, under the entry's name."""
    inputs: Mapping[str, str | None] = field(default_factory=dict)
    """An entry's required keys, each with the section that it refers to, or None for a path."""


SECTIONS = {
    "samples": Section(Settings, "data/samples"),
    "graphs": Section(PrepareSettings, "data/graphs", {"path": None}),
    "kge": Section(KgeTrainSettings, "models/kge", {"graph": "graphs"}),
    "predictions": Section(KgePredictSettings, "exports/predictions", {"model": "kge"}),
    "corpora": Section(CorpusSettings, "data/corpora", {"path": None}),
    "taggers": Section(TaggerTrainSettings, "models/taggers", {"corpus": "corpora"}),
    "vectors": Section(ExtractSettings, "exports/vectors", {"path": None}),
    "quantised": Section(QuantiseSettings, "exports/quantised", {"vectors": "vectors"}),
    "arrays": Section(ArraysSettings, "data/arrays", {"path": None}),
    "normalised": Section(NormaliseSettings, "data/normalised", {"arrays": "arrays"}),
    "probes": Section(ProbeSettings, "models/probes", {"normalised": "normalised"}),
    "seedot": Section(
        SeedotSettings, "exports/seedot", dict.fromkeys(("seedot_file", "model_dir", "dataset_dir"))
    ),
}
