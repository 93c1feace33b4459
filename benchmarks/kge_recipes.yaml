# The rows of kge_quality.py, as GRAPH/NAME. Settings were chosen on the validation splits.
# `published` is MRR / Hits@10; docs/benchmarks.md names the sources.

umls/default: {settings: {}, target: ".92 in 20 s"}
codex-s/default: {settings: {}, target: ".47 in 1 min", published: ".473"}
wn18rr/default: {settings: {}, target: ".48 in 2 min", published: ".498"}
fb15k-237/default: {settings: {}, target: ".355 in 5 min", published: ".388"}
ilpc-small/default: {settings: {}}
bipartite/default: {settings: {}}
hierarchical/default: {settings: {}}
hubs/default: {settings: {}}

fb15k-237/complex:
  settings: {dim: 768, epochs: 36, validate_every: 12, optimiser: adagrad, learning_rate: 0.1,
             regularisation: 0.05, relation_prediction: 2}
  target: ".375 in 20 min"
  published: ".388"
wn18rr/complex:
  settings: {dim: 1024, epochs: 40, validate_every: 10, optimiser: adagrad, regularisation: 0.1,
             answer_weighting: 0.5}
  target: ".495 in 10 min"
  published: ".488"

codex-s/distmult: {settings: {model: distmult}, target: &any ".33 in 2 min"}
codex-s/rescal: {settings: {model: rescal}, target: *any, published: ".404 / .623"}
codex-s/rotate: {settings: {model: rotate}, target: *any}
codex-s/protate: {settings: {model: protate}, target: *any}
codex-s/transe: {settings: {model: transe}, target: *any, published: ".354 / .634"}
codex-s/transh: {settings: {model: transh}, target: *any}
codex-s/transr: {settings: {model: transr}, target: *any}
codex-s/transd: {settings: {model: transd}, target: *any}

wn18rr/distmult:
  settings: {model: distmult, epochs: 10, validate_every: 5, batch_size: 256,
             relation_learning_rate: 3, regularisation: 0.1}
  target: ".407 in 5 min"
  published: ".452 / .530"
wn18rr/rescal:
  settings: {model: rescal, dim: 256, epochs: 12, validate_every: 6, batch_size: 256,
             learning_rate: 0.3, relation_learning_rate: 0.015, regulariser: dura,
             regularisation: 0.05, dropout: 0.2}
  target: ".420 in 5 min"
  published: ".467 / .517"
wn18rr/rotate:
  settings: {model: rotate, loss: adversarial, dim: 256, epochs: 30, validate_every: 15,
             learning_rate: 0.1, relation_learning_rate: 0.1}
  target: ".429 in 5 min"
  published: ".477 / .571"
wn18rr/protate:
  settings: {model: protate, loss: adversarial, dim: 256, epochs: 30, validate_every: 15,
             learning_rate: 0.015}
  target: ".42 in 5 min"
wn18rr/transe:
  settings: {model: transe, loss: adversarial, norm: 1, dim: 384, epochs: 60, validate_every: 20,
             learning_rate: 0.05}
  target: ".205 in 5 min"
  published: ".228 / .520"
wn18rr/transh:
  settings: {model: transh, loss: adversarial, norm: 1, dim: 192, epochs: 40, validate_every: 20}
  target: "– / .456 in 5 min"
  published: "– / .507"
wn18rr/transr:
  settings: {model: transr, loss: adversarial, norm: 1, dim: 128, epochs: 50, validate_every: 25,
             relation_learning_rate: 0.003}
  target: "– / .467 in 5 min"
  published: "– / .519"
wn18rr/transd:
  settings: {model: transd, loss: adversarial, norm: 1, dim: 384, epochs: 40, validate_every: 20,
             learning_rate: 0.07}
  target: "– / .457 in 5 min"
  published: "– / .508"
