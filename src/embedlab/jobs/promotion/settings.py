"""The settings of `runs promote`."""

import re

from pydantic import field_validator

from embedlab.kge.settings import CustomModelSettings, SampleSettings
from embedlab.settings import setting

_ALIAS = r"\w[\w .-]{0,199}@[\w-]{1,255}"


class PromoteSettings(SampleSettings, CustomModelSettings):
    """These settings say which alias is at stake, and how the two models are compared."""

    to: str = setting(
        "", "The alias to move, as NAME@ALIAS. It is required.", validate_default=True
    )
    tolerance: float = setting(
        0.0, "Accept a candidate whose score is at most this far below the holder's.", ge=0, le=1
    )
    dry_run: bool = setting(False, "Decide, and change nothing in the registry.")
    force: bool = setting(False, "Move the alias without scoring, as for a rollback.")

    @field_validator("to")
    @classmethod
    def _check_alias(cls, target: str) -> str:
        if not re.fullmatch(_ALIAS, target):
            raise ValueError("expected NAME@ALIAS, such as shop@champion")
        if re.fullmatch(r"latest|v\d+", target.partition("@")[2], re.IGNORECASE):
            raise ValueError("MLflow reserves that alias")
        return target
