"""Resolving settings: choosing a value for each one that the user left out.

This happens once, before training. A model's recipe is its `defaults`, scaled here to the size and
density of the graph. The numbers were chosen on the validation splits of the benchmark graphs.
What cannot be told from a graph's shape is left to `pilots.py`.
"""

import math
from collections.abc import Callable
from typing import Any, cast

from embedlab.errors import EmbedlabError
from embedlab.kge.data.graph import Graph
from embedlab.kge.models.base import Defaults
from embedlab.kge.models.builtin import MODELS, build, model_class
from embedlab.kge.models.comparators import Dot
from embedlab.kge.settings import ResolvedSettings, TrainSettings
from embedlab.kge.trained import SHAPE_SETTINGS, TrainedModel
from embedlab.kge.training.warm_start import learning_rate_factor
from embedlab.settings import two_digits

Choices = dict[str, float]
"""The values of the settings that pilot trainings choose."""

MIN_VALIDATION_TRIPLES = 200
"""With fewer validation triples than this, pilots would choose by chance."""
MAX_PILOTED_TRIPLES = 900_000
"""A larger graph is trained for so few epochs that pilots would add much to its time."""
PILOTED_SETTINGS = "answer_weighting", "dim", "optimiser", "regularisation"
"""A training with pilots gets these from them or from `_after_pilots`. The rest then follows."""


def resolve_settings(
    settings: TrainSettings,
    graph: Graph,
    init_from: TrainedModel | None = None,
    pilots: Callable[[], Choices] | None = None,
) -> ResolvedSettings:
    """Return a copy of `settings` in which every hyperparameter has a value.

    A warm start takes the model and its shape from `init_from`, and lowers the default learning
    rate. Whatever is still missing comes from the model's recipe for `graph`. `pilots` is called
    only if the training is long enough to repay it.
    """
    name = settings.model if init_from is None else init_from.settings["model"]
    has_norm = name not in MODELS or MODELS[name].uses_norm
    if settings.norm is not None and not has_norm:
        with_norm = ", ".join(other for other, model in MODELS.items() if model.uses_norm)
        raise EmbedlabError(f"{name} has no `norm`. Leave it out, or use one of {with_norm}.")

    rate_factor = 1.0
    if init_from is not None:
        settings = _with_shape_of(init_from, settings)
        if settings.learning_rate is None:
            rate_factor = learning_rate_factor(graph, init_from)

    if _is_piloted(settings):
        if init_from is not None:
            settings = _fill_in(settings, _choices_of(init_from))
        elif pilots and _leaves_choice(settings) and _repays_pilots(settings, graph):
            settings = _fill_in(settings, pilots() | _after_pilots(settings, graph))

    resolved = _fill_in(settings, _recipe(settings, graph, rate_factor))
    if not has_norm:
        resolved = resolved.model_copy(update={"norm": None})
    return cast(ResolvedSettings, resolved)


def pilot_epochs(graph: Graph) -> int:
    """Return the length of a pilot training. After one epoch, all pilots score about the same."""
    return _clip(round(350_000 / len(graph.train)), 2, 8)


def cold_start_learning_rates(settings: ResolvedSettings) -> tuple[float, float]:
    """Return the default learning rates of entities and of relations, without a warm start."""
    defaults = _defaults_of(settings)
    angle_factor = _angle_factor(settings.model, defaults, settings.dim, settings.margin)
    learning_rate = two_digits(defaults.learning_rate * angle_factor)
    return learning_rate, two_digits(learning_rate * defaults.relation_rate_factor)


def _fill_in(settings: TrainSettings, values: dict[str, Any]) -> TrainSettings:
    """Return `settings` with `values` for those that have none."""
    missing = {key: value for key, value in values.items() if getattr(settings, key) is None}
    return settings.model_copy(update=missing)


def _is_piloted(settings: TrainSettings) -> bool:
    """Return whether the model and its loss are those that pilots train."""
    is_usual_loss = settings.loss == "softmax" and settings.regulariser in (None, "n3")
    return is_usual_loss and _defaults_of(settings).piloted


def _leaves_choice(settings: TrainSettings) -> bool:
    """Return whether the user has left `regularisation` unset, and allows element-wise Adagrad."""
    return settings.regularisation is None and settings.optimiser != "row_adagrad"


def _repays_pilots(settings: TrainSettings, graph: Graph) -> bool:
    """Return whether pilots have enough to judge by, and would add little to the training."""
    is_long = _recipe(settings, graph)["epochs"] >= 4 * pilot_epochs(graph)
    is_small = len(graph.train) <= MAX_PILOTED_TRIPLES
    return is_long and is_small and len(graph.valid) >= MIN_VALIDATION_TRIPLES


def _after_pilots(settings: TrainSettings, graph: Graph) -> dict[str, Any]:
    """Return the `dim` and the `optimiser` of a training that has pilots.

    Twice the usual `dim` pays only with enough epochs and the right penalty. A small graph has no
    use for it, and a large one would pay in memory.
    """
    dim, is_mid_sized = _defaults_of(settings).dim, 1000 <= len(graph.labels.entities) <= 100_000
    return {"dim": 2 * dim if is_mid_sized else dim, "optimiser": "adagrad"}


def _choices_of(earlier: TrainedModel) -> dict[str, Any]:
    """Return `earlier`'s values of `PILOTED_SETTINGS`, if it was trained with the same loss."""
    used = earlier.settings
    if (used.get("loss"), used.get("regulariser")) != ("softmax", "n3"):
        return {}
    return {key: used[key] for key in PILOTED_SETTINGS if key in used}


def _with_shape_of(earlier: TrainedModel, settings: TrainSettings) -> TrainSettings:
    """Copy the settings that give `earlier`'s embeddings their meaning, and refuse a conflict."""
    shape = {key: earlier.settings[key] for key in SHAPE_SETTINGS}
    for key, value in shape.items():
        given = getattr(settings, key)
        if key in settings.model_fields_set and given not in (None, value):
            message = f"`init_from` is a model with `{key}: {value}`, so it cannot be {given}."
            raise EmbedlabError(message)
    return settings.model_copy(update=shape)


def _recipe(settings: TrainSettings, graph: Graph, rate_factor: float = 1.0) -> dict[str, Any]:
    """Return a value for each hyperparameter that suits `graph` and the settings that were given.

    `rate_factor` multiplies the default learning rate.
    """
    defaults, softmax = _defaults_of(settings), settings.loss == "softmax"
    triples, entities = len(graph.train), len(graph.labels.entities)

    dim = settings.dim or defaults.dim
    reciprocal = softmax if settings.reciprocal is None else settings.reciprocal
    examples = 2 * triples if reciprocal else triples
    # More than 32 epochs gain little, unless the graph is so small that they are few steps.
    most_epochs = _clip(round(3_000_000 / examples), 32, 100)
    epochs = settings.epochs or _clip(round(defaults.examples / examples), 5, most_epochs)
    # Threads wait for each other once a step, so the largest batch that learns as well is best.
    largest_batch = 1024 if settings.optimiser == "adagrad" else 512
    margin = settings.margin
    if margin is None:
        margin = 12.0 if softmax else 6.0
    learning_rate = settings.learning_rate
    if learning_rate is None:
        angle_factor = _angle_factor(settings.model, defaults, dim, margin)
        learning_rate = two_digits(rate_factor * defaults.learning_rate * angle_factor)
    # The fewer triples there are for each entity, the sooner the model overfits.
    regularisation = defaults.regularisation_factor * min(0.2 * entities / triples, 0.1)

    return {
        "norm": 2,
        "dim": dim,
        "reciprocal": reciprocal,
        "epochs": epochs,
        "validate_every": math.ceil(epochs / (10 if dim >= 512 else 25)),  # Wide rows rank slowly.
        "batch_size": _clip(2 ** round(math.log2(examples / 32)), 32, largest_batch),
        "negatives": 256 if softmax else 64,
        "chunk_size": 64,
        "margin": margin,
        "learning_rate": learning_rate,
        "relation_learning_rate": two_digits(learning_rate * defaults.relation_rate_factor),
        "regulariser": "n3",
        "regularisation": two_digits(regularisation) if softmax else 0.0,
        "dropout": 0.0,
        "averaging": 0.3,
    }


def _defaults_of(settings: TrainSettings) -> Defaults:
    """Return a model's defaults. A user's model gets DistMult's or TransE's, by its comparator."""
    name = settings.model
    if name not in MODELS:
        comparator = build(name, MODELS["distmult"].defaults.dim).comparator
        name = "distmult" if isinstance(comparator, Dot) else "transe"
    defaults = MODELS[name].defaults
    if settings.optimiser != "adagrad":
        return defaults
    # Element-wise Adagrad gets half the learning rate. It scales each value's step separately, so
    # relations need no higher rate than entities.
    factor = min(defaults.relation_rate_factor, 1)
    return defaults._replace(learning_rate=defaults.learning_rate / 2, relation_rate_factor=factor)


def _angle_factor(name: str, defaults: Defaults, dim: int, margin: float) -> float:
    """Return the factor on the learning rate that keeps steps the same size in radians.

    Angles are stored in units of the embedding range ρ, which depends on `dim` and `margin`.
    """
    model = model_class(name)
    if "angle" not in (model.entity_numbers, model.relation_numbers):
        return 1.0
    return model(dim, margin=margin).rho / model(defaults.dim).rho


def _clip(number: int, low: int, high: int) -> int:
    return min(max(number, low), high)
