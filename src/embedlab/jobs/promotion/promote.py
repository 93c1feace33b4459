"""The job behind `runs promote`: score, decide, record the decision, and move the alias."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import without_additions
from embedlab.artifacts.manifest import kind_of
from embedlab.errors import EmbedlabError
from embedlab.jobs.promotion.contests import CONTESTS, Entrants
from embedlab.jobs.promotion.decision import Decision
from embedlab.jobs.promotion.settings import PromoteSettings
from embedlab.jobs.runtime.call import Call
from embedlab.jobs.runtime.inputs import is_mlflow_uri, numbered, on_disk
from embedlab.jobs.runtime.job import running
from embedlab.jobs.runtime.origins import training_data
from embedlab.jobs.runtime.publishing import output_tags, publish
from embedlab.jobs.runtime.store import open_store
from embedlab.project.hashes import output_hash
from embedlab.serving.packaging import is_servable
from embedlab.settings import Settings
from embedlab.tracking.history import History
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.registry import RegisteredModel
from embedlab.tracking.store.uris import resolve

_ARTIFACT = kinds.ARTIFACTS[kinds.GRAPH_MODEL]


def promote(model: Path, data: Sequence[Path], settings: PromoteSettings, call: Call) -> Decision:
    """Move the alias to `model`, unless it scores below the alias's present holder.

    Without `data`, they are compared on the data that `model` was trained on. A refused model is
    registered too, since its version is where the decision is recorded.
    """
    name, _, alias = settings.to.partition("@")
    with on_disk(model) as folder:
        if not is_servable(folder):
            raise EmbedlabError("this is not a graph model, a tagger or a probe.", model)
        store = open_store()
        registered = RegisteredModel(store, name)
        version, run_id = _identify(store, registered, model, folder)
        aliases = registered.aliases()
        holder = aliases.get(alias)
        decision = Decision(
            verdict="promoted",
            reason="It was forced, with no scoring."
            if holder
            else _why_unopposed(settings, aliases),
            name=name,
            alias=alias,
            candidate_version=version,
            holder_version=holder,
            dry_run=settings.dry_run,
        )
        if holder and holder == version:
            return replace(decision, verdict="unchanged", reason="The model has it already.")
        if holder and not settings.force:
            decision = _judge(decision, model, folder, data, settings, call)
        if settings.dry_run:
            return decision
        version = version or registered.add(run_id or _log_model(model, call), _ARTIFACT)
    if registered.aliases().get(alias) != holder:
        raise EmbedlabError(f"{settings.to} was moved during the scoring. Run this again.")
    decision = replace(decision, candidate_version=version)
    if decision.verdict == "promoted":
        registered.set_alias(alias, version)
    registered.replace_tags(version, f"embedlab.promotion.{alias}.", decision.tags())
    return decision


def _why_unopposed(settings: PromoteSettings, aliases: Collection[str]) -> str:
    """Explain a new alias. A misspelt one would pass the gate, so a likely slip is refused."""
    alias = settings.to.partition("@")[2]
    for other in aliases:
        if other.lower() == alias.lower() and not settings.force:
            raise EmbedlabError(f"did you mean the alias {other!r}? For a new one, add --force.")
    others = f" The model's other aliases are: {', '.join(aliases)}." if aliases else ""
    return f"The alias had no holder.{others}"


def _identify(
    store: Store, registered: RegisteredModel, model: Path, folder: Path
) -> tuple[str | None, str | None]:
    """Return the model's version, if it has one, and a run in the store that holds the model."""
    run_ids = [run.id for run in History(store).find_producers(output_hash(folder))]
    if is_mlflow_uri(model):
        found = resolve(store, model)
        if found.version and found.version.name == registered.name:
            return str(found.version.version), found.run_id
        run_ids.sort(key=lambda run_id: run_id != found.run_id)
    for run_id in run_ids:
        if version := registered.version_from_run(run_id):
            return version, run_id
    return None, next((key for key in run_ids if registered.can_add(key, _ARTIFACT)), None)


def _judge(
    decision: Decision,
    model: Path,
    folder: Path,
    data: Sequence[Path],
    settings: PromoteSettings,
    call: Call,
) -> Decision:
    """Score both models in a run of their own, and return `decision` with the verdict."""
    kind = str(kind_of(folder))
    if kind not in CONTESTS:
        raise EmbedlabError(
            f"a {kind} does not record what it was trained on, so no fair comparison can be made. "
            "To move the alias all the same, add --force."
        )
    contest = CONTESTS[kind]
    trained_on = training_data(folder, contest.role, contest.reading, data)
    if not data and trained_on is None:
        message = "its data has changed or moved, or its run is not here. Give it as --data."
        raise EmbedlabError(message, model)
    data, reading = trained_on or (list(data), contest.reading())
    sources = numbered(contest.role, data)
    holder = Path(f"models:/{decision.name}/{decision.holder_version}")
    inputs = {"candidate": model, "holder": holder, **sources}
    call = replace(call, name=settings.to)
    with running("runs promote", settings, call, inputs=inputs) as job:
        if (other := kind_of(job.inputs["holder"])) != kind:
            raise EmbedlabError(f"{settings.to} is a {other}, and this is a {kind}.", model)
        if output_hash(job.inputs["candidate"]) != output_hash(folder):
            raise EmbedlabError("this has just changed. Run the command again.", model)
        local = [job.inputs[role] for role in sources]
        entrants = Entrants(job.inputs["holder"], job.inputs["candidate"], local, reading)
        outcome = contest.score(entrants, settings, job.reporter)
        scores = [
            {"metric": key, "candidate": value, "holder": outcome.holder[key]}
            | {"difference": value - outcome.holder[key]}
            for key, value in outcome.candidate.items()
        ]
        own, other_score = outcome.candidate[outcome.measure], outcome.holder[outcome.measure]
        is_accepted = own >= other_score - settings.tolerance
        job.save_table("scores", scores)
        job.result.metrics.update(candidate=own, holder=other_score, accepted=int(is_accepted))
        job.result.metrics.update(examples=outcome.examples, left_out=outcome.left_out)
    reason = (
        f"The candidate's {outcome.measure} is {own:.4f} and the holder's is {other_score:.4f}, on "
        f"{outcome.examples:,} {contest.unit} of {', '.join(map(str, data))}."
    )
    if outcome.left_out:
        reason += f" Another {outcome.left_out:,} were left out, as one model had learnt them."
    if outcome.p_value is not None:
        reason += f" A paired test gives p = {outcome.p_value:.2g}."
    if settings.tolerance:
        reason += f" The tolerance is {settings.tolerance:g}."
    return replace(
        decision,
        verdict="promoted" if is_accepted else "refused",
        reason=reason,
        scores=scores,
        p_value=outcome.p_value,
        run_id=job.result.run_id,
    )


def _log_model(model: Path, call: Call) -> str:
    """Log a model that no run in the store holds, as after `dvc pull`. Return the new run's id."""
    with (
        running("runs import", Settings(), call, inputs={"model": model}) as job,
        without_additions(job.inputs["model"]) as folder,
    ):
        job.run.tag(output_tags(folder, {"out": str(model)}))
        publish(job.run, folder, _ARTIFACT, None)
    if job.result.run_id is None or job.run.is_waiting:
        raise EmbedlabError("the model did not reach the store, so the alias has not moved.", model)
    return job.result.run_id
