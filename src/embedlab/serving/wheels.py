"""Build a wheel of the running version of embedlab from its installed files.

A model's environment installs embedlab from this wheel, because anyone could publish a package of
that name on an index. The wheel is written without a build tool, since users may not have one.
"""

import base64
import csv
import hashlib
import io
import zipfile
from functools import cache
from importlib import metadata, util
from pathlib import Path

_PACKAGES = ("embedlab", "embedlab_cli")
_SOURCES = ("*.py", "*.pyi", "*.html", "py.typed")
_METADATA = ("METADATA", "entry_points.txt", "licenses")
_TAG = "py3-none-any"


def write_wheel(folder: Path) -> Path:
    """Write the wheel in `folder`, and return its path. The same code gives the same bytes."""
    name, content = _wheel()
    (folder / name).write_bytes(content)
    return folder / name


@cache  # A process runs one version of the code, however many models it logs.
def _wheel() -> tuple[str, bytes]:
    distribution = metadata.distribution("embedlab")
    stem = f"embedlab-{distribution.version}"
    files = _source_files() | _installed_files(distribution, f"{stem}.dist-info")

    # MLflow reuses an environment whose requirements read the same, so the wheel's name must
    # change with its code even if the version does not. A build tag has to start with a digit.
    build = "0" + hashlib.sha256(_record(files).encode()).hexdigest()[:12]
    files[f"{stem}.dist-info/WHEEL"] = (
        "Wheel-Version: 1.0\nGenerator: embedlab\nRoot-Is-Purelib: true\n"
        f"Tag: {_TAG}\nBuild: {build}\n"
    ).encode()
    record = f"{stem}.dist-info/RECORD"
    files[record] = f"{_record(files)}{record},,\n".encode()

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # Its date is fixed, so the bytes are reproducible.
            entry.external_attr = 0o100644 << 16  # This is a regular file that everyone may read.
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"{stem}-{build}-{_TAG}.whl", archive.getvalue()


def _source_files() -> dict[str, bytes]:
    """Read the code from where Python imports it, since an editable install lists none of it."""
    files = {}
    for package in _PACKAGES:
        spec = util.find_spec(package)
        if spec is None or spec.origin is None:
            continue  # A model can be served without the command-line package.
        folder = Path(spec.origin).parent
        for path in sorted(path for pattern in _SOURCES for path in folder.rglob(pattern)):
            if not path.name.startswith("."):  # Skip editors' lock files.
                files[path.relative_to(folder.parent).as_posix()] = path.read_bytes()
    return files


def _installed_files(distribution: metadata.Distribution, dist_info: str) -> dict[str, bytes]:
    """Read the project template and the metadata, without the installer's notes of local paths."""
    wanted = {("embedlab", "_template"), *((dist_info, name) for name in _METADATA)}
    return {
        file.as_posix(): file.read_binary()
        for file in sorted(distribution.files or [])
        if file.parts[:2] in wanted
    }


def _record(files: dict[str, bytes]) -> str:
    """List each file with its hash and size, as a wheel's RECORD does."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        writer.writerow([name, f"sha256={digest.decode()}", len(content)])
    return text.getvalue()
