"""Split facts by their dates, so that a model is tested on what came after its training data."""

import logging
from typing import Any

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.splits.dates import Times, as_text, parse_cutoff
from embedlab.kge.data.splits.fact_arrays import FactArrays
from embedlab.kge.data.splits.hashing import Shares
from embedlab.kge.data.triples import has_unseen_id

log = logging.getLogger(__name__)


def split_by_date(
    facts: FactArrays, relations: list[int] | None, settings: PrepareSettings, profile: Profile
) -> dict[str, FactArrays]:
    """Divide distinct `facts` into train, valid and test, from the earliest to the latest.

    Train holds nothing from the held-out period. So a later fact is left out if it cannot be held
    out: if it is not of one of `relations`, or has an entity or a relation that train lacks.
    """
    dates = facts.dates
    if dates is None:
        raise EmbedlabError(
            "a split by date needs a date for each fact. Give one column the role `date` in "
            "`columns`, as in [head, relation, tail, date]."
        )
    eligible = np.ones(len(dates), bool)
    if relations is not None:
        eligible = np.isin(facts.triples[:, 1], relations)
    period = np.zeros(len(dates), np.int8)
    for number, start in _starts(dates, dates[eligible], settings):
        period[dates >= start] = number
    is_train = period == 0
    unseen = np.zeros(len(dates), bool)
    unseen[~is_train] = has_unseen_id([facts.triples[is_train]], facts.triples[~is_train])
    profile.add_change(
        int((~is_train & ~eligible).sum()),
        "facts after the training period were left out, because they are not of "
        "`holdout_relations`",
    )
    profile.add_change(
        int((eligible & unseen).sum()),
        "held-out facts were left out, because train never saw one of their entities or their "
        "relation",
    )
    splits, spans = {}, {}
    for number, name in enumerate(("train", "valid", "test")):
        rows = (period == number) & (is_train | (eligible & ~unseen))
        splits[name] = facts.select(rows)
        if rows.any():
            first, last = as_text(dates[rows].min()), as_text(dates[rows].max())
            spans[f"{name}, {first} to {last}"] = int(rows.sum())
        elif (period == number).any():
            log.warning(
                f"the {name} split is empty, because none of its period's facts can be predicted "
                "from the training period. Choose other dates or shares."
            )
    profile.counts["period"] = spans
    return splits


def _starts(dates: Times, eligible: Times, settings: PrepareSettings) -> list[tuple[int, Any]]:
    """Return (1, first date of valid) and (2, first date of test), without a split that is empty.

    `dates` [n] are those of all facts. The shares are fractions of the `eligible` dates [m].
    """
    shares = Shares.of(settings, len(eligible))
    valid = test = None
    if settings.valid_from is not None:
        valid = parse_cutoff(settings.valid_from, dates, "valid_from")
    if settings.test_from is not None:
        test = parse_cutoff(settings.test_from, dates, "test_from")
        if valid is not None and valid >= test:
            raise EmbedlabError("`valid_from` must be earlier than `test_from`.")
    elif shares.test:
        # The validation split, and a training split before it, each need a date of their own.
        if valid is not None:
            test = _latest(eligible[eligible >= valid], shares.test * len(eligible), spare=1)
        else:
            test = _latest(eligible, shares.test * len(eligible), spare=2 if shares.valid else 1)
    if valid is None and shares.valid:
        earlier = eligible if test is None else eligible[eligible < test]
        valid = _latest(earlier, shares.valid * len(eligible), spare=1)
    return [(number, start) for number, start in ((1, valid), (2, test)) if start is not None]


def _latest(dates: Times, wanted: float, spare: int) -> Any:
    """Return the date from which on the number of `dates` [n] is nearest to `wanted`.

    At least `spare` distinct dates come before it.
    """
    distinct, counts = np.unique(dates, return_counts=True)
    if len(distinct) <= spare:
        raise EmbedlabError(
            "there are too few different dates to give train, valid and test their own. Choose "
            "other cut-off dates, or set `valid_share` or `test_share` to 0."
        )
    from_then_on = counts[::-1].cumsum()[::-1]
    return distinct[spare + np.abs(from_then_on[spare:] - wanted).argmin()]
