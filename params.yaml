# yaml-language-server: $schema=params.schema.json
# What `dvc repro` builds. Add, change or remove entries here; dvc.yaml needs no edit.
# `embedlab check` validates this file, and params.schema.json describes every setting.
# Run it after an edit: it also has DVC track the files that a list or a setting names.

samples:
  hpo: {}
  turkish: {}

graphs:
  hpo:
    path: data/samples/hpo/genes_to_phenotype.tsv
    pairs:
      - {head: gene_symbol, relation: has, tail: hpo_name, head_type: gene, tail_type: phenotype}
      - {head: gene_symbol, relation: causes, tail: disease_id, head_type: gene, tail_type: disease}
      - {head: disease_id, relation: shows, tail: hpo_name, head_type: disease, tail_type: phenotype}
    missing: ["-"]

kge:
  complex:
    graph: hpo
    model: complex
    dim: 128
    epochs: 5
    negatives: 128
    regularisation: 0.005
  transe:
    graph: hpo
    model: transe
    dim: 128
    epochs: 5
    negatives: 128
    learning_rate: 0.3

rerankers:
  reranked:
    model: complex
    graph: hpo

extensions: {}

predictions:
  fbn1:
    model: reranked
    head: FBN1
    relation: has
    candidates: phenotype
    top: 20
    explain: true

discoveries: {}

audits: {}

corpora:
  turkish:
    path: data/samples/turkish

taggers:
  turkish:
    corpus: turkish
    epochs: 5

students: {}

tagged: {}

records:
  turkish:
    path: data/corpora/turkish
    vocabulary_size: 4096
    target_encoder: token
    shards: 2

inspections:
  turkish:
    path: data/records/turkish
    print_inputs: true
    print_targets: true

vectors:
  entities:
    path: models/kge/complex
    tables: [entities]
  words:
    path: models/taggers/turkish

texts: {}

quantised:
  entities:
    vectors: entities
    bits: 8

arrays:
  words:
    path: exports/vectors/words

normalised:
  words:
    arrays: words

probes:
  words:
    normalised: words

seedot:
  words:
    seedot_file: models/probes/words/program.sd
    model_dir: models/probes/words
    dataset_dir: data/normalised/words
