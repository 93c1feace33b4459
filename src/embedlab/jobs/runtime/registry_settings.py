"""The model registry setting, which the jobs that make models share."""

from embedlab.settings import Settings, setting


class RegistrySettings(Settings):
    """A base class for the settings of jobs that log an MLflow model."""

    register_as: str | None = setting(
        None,
        "Add the model to MLflow's registry, as the next version of this name.",
        pattern=r"^\w[\w .-]{0,199}$",
        exclude=True,  # It does not affect the model, so no output or checkpoint may depend on it.
    )
