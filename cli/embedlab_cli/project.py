"""Commands on the project as a whole."""

from typing import Annotated

import typer

from embedlab.jobs.call import Call
from embedlab_cli.command import AsJson, Out
from embedlab_cli.output import print_result

app = typer.Typer()


@app.command()
def check() -> None:
    """Check every entry of params.yaml."""
    from embedlab.jobs.params import Params

    print(f"params.yaml is valid: {', '.join(Params().entries) or 'no entries'}")


@app.command()
def samples(
    name: Annotated[str, typer.Argument(help="The sample, such as hpo.")],
    out: Out,
    as_json: AsJson = False,
) -> None:
    """Copy a sample data set out of its package."""
    from embedlab.jobs.samples import samples

    print_result(samples(name, out, Call()), as_json=as_json)


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000) -> None:
    """Start the MLflow UI on this project's runs."""
    from embedlab.jobs.inputs import open_store
    from embedlab.tracking.ui import serve

    serve(open_store(), "kge train", port, lambda link: print(f"Training runs: {link}", flush=True))
