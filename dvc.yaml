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
