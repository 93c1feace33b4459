"""The result of `runs promote`, in the forms that people, CI jobs and the registry take."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

Verdict = Literal["promoted", "refused", "unchanged"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What the gate decided, and why."""

    verdict: Verdict
    reason: str
    name: str
    alias: str
    candidate_version: str | None
    """This is None only in a dry run, for a model that is not registered yet."""
    holder_version: str | None
    """The version that had the alias before, if any did."""
    dry_run: bool
    scores: list[dict[str, Any]] = field(default_factory=list)
    """Each `metric`, with the `candidate`'s value, the `holder`'s and their `difference`."""
    p_value: float | None = None
    run_id: str | None = None
    """The run that scored the two models."""

    def headline(self, quote: str = "") -> str:
        """Return one sentence that says what has happened to the alias, which is within `quote`."""
        alias = f"{quote}{self.name}@{self.alias}{quote}"
        candidate = f"version {self.candidate_version}" if self.candidate_version else "the model"
        if self.verdict == "promoted":
            return f"{alias} {'would move' if self.dry_run else 'has moved'} to {candidate}."
        stays = f"{alias} stays on version {self.holder_version}"
        return (
            f"{stays}." if self.verdict == "unchanged" else f"{stays}, and {candidate} is refused."
        )

    def markdown(self) -> str:
        """Return a summary for a pull request or a CI job's page."""
        # The settings allow no backtick in a name or an alias.
        lines = [f"**{self.headline('`')}**", "", _escaped(self.reason)]
        if self.scores:
            lines += ["", "| Metric | Candidate | Holder | Difference |", "|---|--:|--:|--:|"]
        row = "| `{metric}` | {candidate:.4f} | {holder:.4f} | {difference:+.4f} |"
        return "\n".join([*lines, *map(row.format_map, self.scores)])

    def tags(self) -> dict[str, str]:
        """Return what the candidate's version records of this decision."""
        tags = {"decision": self.verdict, "reason": self.reason}
        tags |= {"against": self.holder_version or "", "run": self.run_id or ""}
        for role in ("candidate", "holder") if self.scores else ():
            tags[f"{role}_score"] = f"{self.scores[0][role]:.6f}"
        return {key: value for key, value in tags.items() if value}


def _escaped(text: str) -> str:
    """Escape a user's paths, so that Markdown shows them as they are."""
    return re.sub(r"[^\w ,.%'=/-]|_", lambda match: f"&#{ord(match[0])};", text)
