"""Resolve the tracking URI, and redact the credentials in it before anything is shown or saved."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

DATABASE = "mlflow.db"
"""The name of the project's own SQLite store, in the project's folder."""
ARTIFACTS_FOLDER = "mlartifacts"
"""The folder beside it that holds the files of its runs and models."""
HIDDEN = "***"
_URI_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")
_SECRET_VARIABLES = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_PASSWORD")


def server_of(root: Path) -> str | None:
    """Return the tracking URI, or None if it is unset or names the project's own store."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or None
    file = sqlite_file(uri)
    if file is None:
        return uri
    if "DVC_ROOT" in os.environ:
        # A stage may run in a temporary copy of the project, so resolve against the real one.
        file = root / file
    file = file.resolve()
    return None if file == (root / DATABASE).resolve() else sqlite_uri(file)


def sqlite_uri(file: Path) -> str:
    """Return the URI of a SQLite file, escaped as the installed SQLAlchemy expects."""
    from sqlalchemy.engine import URL

    return str(URL.create("sqlite", database=str(file)))


def sqlite_file(uri: str | None) -> Path | None:
    """Return the file that a `sqlite:///` URI names, or None for any other URI."""
    if not uri or not uri.startswith("sqlite:///"):
        return None
    from sqlalchemy.engine import make_url

    return Path(make_url(uri).database or "")


def redacted_address(uri: str | None) -> str | None:
    """Return `uri` without its user, password and query, so that it can be printed and saved."""
    if not uri:
        return None
    scheme, login, rest = _split_uri(uri)
    if re.search("[/?#]", login):
        # The `@` may end a password, or be in a query before a token, so no part is safe to show.
        return scheme + HIDDEN
    return scheme + rest.partition("?")[0]


def without_credentials(text: str) -> str:
    """Remove the credentials in MLflow's environment variables from a message.

    Libraries quote a URI whole, or in pieces if its password has a character such as `/`, so the
    pieces are removed too.
    """
    secrets = [os.environ.get(name, "").strip() for name in _SECRET_VARIABLES]
    for uri in filter(None, map(os.environ.get, _URI_VARIABLES)):
        text = text.replace(uri, redacted_address(uri) or "")
        user, colon, password = _split_uri(uri)[1].partition(":")
        secrets.append(password if colon else user)  # A user without a password is a token.
        secrets += re.findall(r"(?i)[?&][^=&]*(?:pass|pwd|token|secret|key|sig)\w*=([^&]+)", uri)
    pieces: set[str] = set()
    for secret in secrets:
        pieces.update([secret, unquote(secret)], re.split(r"[/?#@:]", secret))
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) > 3:  # A shorter piece would match too many ordinary words.
            text = text.replace(piece, HIDDEN)
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _split_uri(uri: str) -> tuple[str, ...]:
    """Split a URI into its scheme, its login and the rest.

    The login is everything before the last `@`, unless that is a local path.
    """
    match = re.fullmatch(r"(\w[\w+.-]*://)?+(?:([^/].*)@)?(.*)", uri, re.DOTALL)
    assert match
    return match.groups("")
