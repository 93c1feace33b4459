"""Write the files from which MLflow builds a model's virtualenv, Conda or Docker environment."""

import platform
from importlib import metadata
from pathlib import Path

from ruamel.yaml import YAML

from embedlab.serving.wheels import write_wheel

WHEELS = "wheels"
"""The model's subfolder that holds embedlab's wheel."""
ENVIRONMENT_FILES = {"virtualenv": "python_env.yaml", "conda": "conda.yaml"}
"""The file that each of MLflow's environment managers reads."""
FILES = ("requirements.txt", *ENVIRONMENT_FILES.values())
"""The environment files at the top level of a model's folder."""

_MODEL_IN_IMAGE = "/opt/ml/model"
_PINNED = ("mlflow", "numba", "numpy", "pandas", "torch", "transformers")
"""The libraries whose versions are pinned, because they parse requests or compute answers."""


def write_environment(folder: Path) -> None:
    """Write the environment files and embedlab's wheel in `folder`.

    embedlab is required by the path of its wheel, because pip would look up a bare name on the
    package index. But pip resolves a path from its working directory, so two requirement lists are
    needed. For a virtual environment, MLflow runs pip among the model's files, on the list that
    `python_env.yaml` names. For a Docker image, it runs pip elsewhere, and replaces any
    `*/requirements.txt` with the model's top-level one.
    """
    (folder / WHEELS).mkdir()
    wheel = write_wheel(folder / WHEELS).relative_to(folder).as_posix()
    # A local version, such as PyTorch's `+cpu`, is not on the public index.
    pins = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in _PINNED]
    relative_requirements = [f"./{wheel}", *pins]
    docker_requirements = [
        "# For MLflow's Docker image. Elsewhere, run this in the model's folder:",
        f"# pip install -r {WHEELS}/requirements.txt",
        f"{_MODEL_IN_IMAGE}/{wheel}",
        *pins,
    ]
    (folder / WHEELS / "requirements.txt").write_text(
        "\n".join(relative_requirements) + "\n", "utf-8"
    )
    (folder / "requirements.txt").write_text("\n".join(docker_requirements) + "\n", "utf-8")

    python = platform.python_version()
    virtualenv = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": [f"-r {WHEELS}/requirements.txt"],
    }
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": relative_requirements}],
    }
    YAML().dump(virtualenv, folder / ENVIRONMENT_FILES["virtualenv"])
    YAML().dump(conda, folder / ENVIRONMENT_FILES["conda"])
