"""The kinds of output folder. Manifests store these strings, so they must never change."""

SAMPLE = "sample"
GRAPH = "graph"
GRAPH_MODEL = "graph model"
PREDICTIONS = "predictions"
DISCOVERIES = "discoveries"
AUDIT = "audit"
CORPUS = "corpus"
TAGGER = "tagger"
TAGGED_TEXT = "tagged text"
EVALUATION = "evaluation"
SUGGESTIONS = "suggestions"
RECORDS = "records"
INSPECTION = "inspection"
VECTORS = "vectors"
NEIGHBOURS = "neighbours"
QUANTISED = "quantised vectors"
ARRAYS = "arrays"
NORMALISED = "normalised arrays"
PROBE = "probe"
SEEDOT = "seedot program"

CHECKSUMMED = (GRAPH_MODEL, TAGGER)
"""These kinds are verified against their checksums on loading. Users may edit the others."""

SELF_CONTAINED = (GRAPH, GRAPH_MODEL, CORPUS, TAGGER, RECORDS, ARRAYS, NORMALISED)
"""Jobs read only embedlab's own files in these, so a file that a user adds changes no result."""

ARTIFACTS = {
    **dict.fromkeys((GRAPH_MODEL, TAGGER, PROBE), "model"),
    PREDICTIONS: "predictions",
    DISCOVERIES: "discoveries",
    AUDIT: "audit",
    VECTORS: "vectors",
    QUANTISED: "quantised",
    NEIGHBOURS: "neighbours",
}
"""The kinds that an MLflow run keeps a copy of, each with its PATH in runs:/RUN_ID/PATH."""

ENCODER_FOLDER, ENCODER_SUMMARY = "encoder", "encoder.json"
"""An output that can encode new text has a copy of the pretrained model under these names."""
