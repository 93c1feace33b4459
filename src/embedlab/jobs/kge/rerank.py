"""The `kge rerank` job: add rules and a ranker to a model, evaluate it, save it and log the run."""

import time
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.jobs.kge.common import read_job_graph, record_evaluation, unused_settings
from embedlab.jobs.kge.settings import KgeRerankSettings
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.job import running
from embedlab.kge.evaluation.evaluate import evaluate
from embedlab.kge.reranking import rerank as reranking
from embedlab.kge.rules.wording import best_rules
from embedlab.kge.trained import load

_LISTED_RULES = 2000
"""The run's table of rules has at most this many of each kind."""


def rerank(model: Path, graph: Path, out: Path, settings: KgeRerankSettings, call: Call) -> Result:
    """Write the reranked model to the folder `out`."""
    with running(
        "kge rerank",
        settings,
        call,
        inputs={"graph": graph, "model": model},
        out=out,
        writes=kinds.GRAPH_MODEL,
        unlogged=unused_settings(graph),
    ) as job:
        data = read_job_graph(job, settings)
        plain = load(job.inputs["model"], model_class=settings.model_class)
        start = time.perf_counter()
        reranked = reranking.rerank(plain, data, settings, reporter=job.reporter)
        metrics = reranked.metrics | {"rerank/seconds": time.perf_counter() - start}
        job.run.settings(reranked.provenance)
        reranked.save(job.folder)
        samples = settings.model_dump(include={"sample_candidates", "sample_queries"})
        evaluation = evaluate(reranked, data, reporter=job.reporter, **samples)

        importances = {
            name.removeprefix("importance/"): metrics.pop(name)
            for name in sorted(metrics, key=lambda name: -metrics[name])
            if name.startswith("importance/")
        }
        rows = [{"feature": name, "mrr_lost": lost} for name, lost in importances.items()]
        job.save_table("importance", rows, ["feature", "mrr_lost"])
        assert reranked.reranker is not None
        job.save_table("rules", best_rules(reranked.reranker.rules, reranked.labels, _LISTED_RULES))
        job.result.metrics.update(metrics)
        record_evaluation(job, evaluation, reranked, importances)
    return job.result
