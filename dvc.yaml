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
