"""`embedlab runs sync`."""

import json

from embedlab_cli.command import AsJson


def sync(as_json: AsJson = False) -> None:
    """Deliver the runs that were kept while the tracking server was down. Each arrives once.

    They go to the server that MLFLOW_TRACKING_URI names, or else to the one they were meant for.
    """
    from embedlab.jobs.recovery import sync
    from embedlab_cli.output import print_table

    delivered = sync()
    if as_json:
        print(json.dumps({"delivered": delivered}))
    elif delivered:
        print_table(delivered)
    else:
        print("No run is waiting.")
