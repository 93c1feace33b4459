# A stage for each entry of each section of params.yaml.
stages:
  samples:
    foreach: ${samples}
    do:
      cmd: embedlab samples ${key} --out data/samples/${key}
      deps:
        - src/embedlab/project/samples.py
      outs:
        - data/samples/${key}

  graphs:
    foreach: ${graphs}
    do:
      cmd: embedlab kge prepare --params graphs.${key} --out data/graphs/${key}
      deps:
        - ${item.path}
        - src/embedlab/core
        - src/embedlab/kge
        - src/embedlab/jobs
      params:
        - graphs.${key}
      outs:
        - data/graphs/${key}

  kge:
    foreach: ${kge}
    do:
      cmd: embedlab kge train --params kge.${key} --out models/kge/${key} --report reports/kge/${key}
      deps:
        - data/graphs/${item.graph}
        - src/embedlab/core
        - src/embedlab/kge
        - src/embedlab/jobs
      params:
        - kge.${key}
      outs:
        - models/kge/${key}
      metrics:
        - reports/kge/${key}/metrics.json
      plots:
        - reports/kge/${key}/curves:
            x: epoch

  predictions:
    foreach: ${predictions}
    do:
      cmd: embedlab kge predict --params predictions.${key} --out exports/predictions/${key}
      deps:
        - models/kge/${item.model}
        - src/embedlab/core
        - src/embedlab/kge
        - src/embedlab/jobs
      params:
        - predictions.${key}
      outs:
        - exports/predictions/${key}

  corpora:
    foreach: ${corpora}
    do:
      cmd: embedlab tagger prepare --params corpora.${key} --out data/corpora/${key}
      deps:
        - ${item.path}
        - src/embedlab/core
        - src/embedlab/tagger
        - src/embedlab/jobs
      params:
        - corpora.${key}
      outs:
        - data/corpora/${key}

  taggers:
    foreach: ${taggers}
    do:
      cmd: embedlab tagger train --params taggers.${key} --out models/taggers/${key} --report reports/taggers/${key}
      deps:
        - data/corpora/${item.corpus}
        - src/embedlab/core
        - src/embedlab/tagger
        - src/embedlab/jobs
      params:
        - taggers.${key}
      outs:
        - models/taggers/${key}
      metrics:
        - reports/taggers/${key}/metrics.json
      plots:
        - reports/taggers/${key}/curves:
            x: epoch

  records:
    foreach: ${records}
    do:
      cmd: embedlab records build --params records.${key} --out data/records/${key}
      deps:
        - ${item.path}
        - src/embedlab/core
        - src/embedlab/records
        - src/embedlab/tagger
        - src/embedlab/jobs
      params:
        - records.${key}
      outs:
        - data/records/${key}

  inspections:
    foreach: ${inspections}
    do:
      cmd: embedlab records inspect --params inspections.${key} --out exports/inspections/${key} --report reports/inspections/${key}
      deps:
        - ${item.path}
        - src/embedlab/core
        - src/embedlab/records
        - src/embedlab/jobs
      params:
        - inspections.${key}
      outs:
        - exports/inspections/${key}
      metrics:
        - reports/inspections/${key}/metrics.json
