"""MovieLens, fetched from GroupLens."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from graphrec.errors import GraphrecError, unknown
from graphrec.files import replacing

PUBLISHER = "https://files.grouplens.org/datasets/movielens"
_HEADER = b"user,item,rating,time\n"


@dataclass(frozen=True)
class Release:
    """The files in one MovieLens archive: its ratings file, and those to copy unchanged."""

    ratings: str
    separator: bytes
    has_header: bool
    kept_as_is: tuple[str, ...]


RELEASES = {
    "ml-100k": Release("u.data", b"\t", False, ("README", "u.item")),
    "ml-1m": Release("ratings.dat", b"::", False, ("README", "movies.dat")),
    "ml-latest-small": Release("ratings.csv", b",", True, ("README.txt", "movies.csv")),
}


def fetch(name: str, folder: Path, base_url: str = PUBLISHER) -> Path:
    """Download a release's titles, terms of use and ratings into `folder`.

    Returns the path of `events.csv`, which holds the ratings.
    """
    if name not in RELEASES:
        raise unknown("data set", name, RELEASES)
    release, url = RELEASES[name], f"{base_url.rstrip('/')}/{name}.zip"
    try:
        with (
            urlopen(url, timeout=60) as reply,
            zipfile.ZipFile(io.BytesIO(reply.read())) as archive,
        ):
            files = {member: archive.read(f"{name}/{member}") for member in release.kept_as_is}
            rows = archive.read(f"{name}/{release.ratings}").splitlines()[release.has_header :]
    except (OSError, HTTPException, zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
        raise GraphrecError(f"{url}: {error}") from None
    files["events.csv"] = _HEADER + b"\n".join(rows).replace(release.separator, b",") + b"\n"

    for member, content in files.items():
        if (folder / member).exists() and (folder / member).read_bytes() != content:
            raise GraphrecError(f"{folder / member} exists with other content; use another folder")
    for member, content in files.items():
        with replacing(folder / member) as partial:
            partial.write_bytes(content)
    return folder / "events.csv"
