# A stage for each entry of each section of params.yaml.
stages:
  samples:
    foreach: ${samples}
    do:
      cmd: embedlab samples ${key} --out data/samples/${key}
      deps:
        - src/embedlab
      outs:
        - data/samples/${key}

  graphs:
    foreach: ${graphs}
    do:
      cmd: embedlab kge prepare --params graphs.${key} --out data/graphs/${key}
      deps:
        - ${item.path}
        - src/embedlab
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
        - src/embedlab
      params:
        - kge.${key}
      outs:
        - models/kge/${key}
      metrics:
        - reports/kge/${key}/metrics.json
      plots:
        - reports/kge/${key}/curves:
            x: epoch

  rerankers:
    foreach: ${rerankers}
    do:
      cmd: embedlab kge rerank --params rerankers.${key} --out models/kge/${key} --report reports/kge/${key}
      deps:
        - models/kge/${item.model}
        - data/graphs/${item.graph}
        - src/embedlab
      params:
        - rerankers.${key}
      outs:
        - models/kge/${key}
      metrics:
        - reports/kge/${key}/metrics.json

  extensions:
    foreach: ${extensions}
    do:
      cmd: embedlab kge extend --params extensions.${key} --out models/kge/${key}
      deps:
        - models/kge/${item.model}
        - ${item.path}
        - src/embedlab
      params:
        - extensions.${key}
      outs:
        - models/kge/${key}

  predictions:
    foreach: ${predictions}
    do:
      cmd: embedlab kge predict --params predictions.${key} --out exports/predictions/${key}
      deps:
        - models/kge/${item.model}
        - src/embedlab
      params:
        - predictions.${key}
      outs:
        - exports/predictions/${key}

  discoveries:
    foreach: ${discoveries}
    do:
      cmd: embedlab kge discover --params discoveries.${key} --out exports/discoveries/${key}
      deps:
        - models/kge/${item.model}
        - src/embedlab
      params:
        - discoveries.${key}
      outs:
        - exports/discoveries/${key}

  audits:
    foreach: ${audits}
    do:
      cmd: embedlab kge audit --params audits.${key} --out exports/audits/${key}
      deps:
        - data/graphs/${item.graph}
        - src/embedlab
      params:
        - audits.${key}
      outs:
        - exports/audits/${key}

  corpora:
    foreach: ${corpora}
    do:
      cmd: embedlab tagger prepare --params corpora.${key} --out data/corpora/${key}
      deps:
        - ${item.path}
        - src/embedlab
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
        - src/embedlab
      params:
        - taggers.${key}
      outs:
        - models/taggers/${key}
      metrics:
        - reports/taggers/${key}/metrics.json
      plots:
        - reports/taggers/${key}/curves:
            x: epoch

  students:
    foreach: ${students}
    do:
      cmd: embedlab tagger distil --params students.${key} --out models/taggers/${key} --report reports/taggers/${key}
      deps:
        - models/taggers/${item.teacher}
        - data/corpora/${item.corpus}
        - ${item.path}
        - src/embedlab
      params:
        - students.${key}
      outs:
        - models/taggers/${key}
      metrics:
        - reports/taggers/${key}/metrics.json
      plots:
        - reports/taggers/${key}/curves:
            x: epoch

  tagged:
    foreach: ${tagged}
    do:
      cmd: embedlab tagger tag --params tagged.${key} --out exports/tagged/${key}
      deps:
        - models/taggers/${item.model}
        - ${item.path}
        - src/embedlab
      params:
        - tagged.${key}
      outs:
        - exports/tagged/${key}

  records:
    foreach: ${records}
    do:
      cmd: embedlab records build --params records.${key} --out data/records/${key}
      deps:
        - ${item.path}
        - src/embedlab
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
        - src/embedlab
      params:
        - inspections.${key}
      outs:
        - exports/inspections/${key}
      metrics:
        - reports/inspections/${key}/metrics.json

  vectors:
    foreach: ${vectors}
    do:
      cmd: embedlab vectors extract --params vectors.${key} --out exports/vectors/${key}
      deps:
        - ${item.path}
        - src/embedlab
      params:
        - vectors.${key}
      outs:
        - exports/vectors/${key}

  texts:
    foreach: ${texts}
    do:
      cmd: embedlab vectors embed --params texts.${key} --out exports/vectors/${key}
      deps:
        - ${item.path}
        - src/embedlab
      params:
        - texts.${key}
      outs:
        - exports/vectors/${key}

  quantised:
    foreach: ${quantised}
    do:
      cmd: embedlab vectors quantise --params quantised.${key} --out exports/quantised/${key} --report reports/quantised/${key}
      deps:
        - exports/vectors/${item.vectors}
        - src/embedlab
      params:
        - quantised.${key}
      outs:
        - exports/quantised/${key}
      metrics:
        - reports/quantised/${key}/metrics.json

  arrays:
    foreach: ${arrays}
    do:
      cmd: embedlab arrays build --params arrays.${key} --out data/arrays/${key}
      deps:
        - ${item.path}
        - src/embedlab
      params:
        - arrays.${key}
      outs:
        - data/arrays/${key}

  normalised:
    foreach: ${normalised}
    do:
      cmd: embedlab arrays normalise --params normalised.${key} --out data/normalised/${key}
      deps:
        - data/arrays/${item.arrays}
        - src/embedlab
      params:
        - normalised.${key}
      outs:
        - data/normalised/${key}

  probes:
    foreach: ${probes}
    do:
      cmd: embedlab arrays probe --params probes.${key} --out models/probes/${key} --report reports/probes/${key}
      deps:
        - data/normalised/${item.normalised}
        - src/embedlab
      params:
        - probes.${key}
      outs:
        - models/probes/${key}
      metrics:
        - reports/probes/${key}/metrics.json

  seedot:
    foreach: ${seedot}
    do:
      cmd: embedlab seedot fix --params seedot.${key} --out exports/seedot/${key}
      deps:
        - ${item.seedot_file}
        - ${item.model_dir}
        - ${item.dataset_dir}
        - src/embedlab
      params:
        - seedot.${key}
      outs:
        - exports/seedot/${key}
