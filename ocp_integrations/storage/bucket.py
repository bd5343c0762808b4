"""Files in an object store. Credentials, region and endpoint come from the environment or a profile.

The functions that take a `client` are single requests, for `send`. All that they take and give pickles.
"""

from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from ocp_integrations._guard import ignoring
from ocp_integrations.storage.location import Edit
from ocp_integrations.storage.tree import START_BYTES
from ocp_integrations.storage.upload_process import send

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode
    from obstore.store import ObjectStore

# Each lost race means that another writer won, so this many concurrent writers of one run all succeed.
_MAX_RACES = 100


class ObjectVersion(NamedTuple):
    e_tag: str
    size: int
    generation: str | None  # Google's condition for a write. A listing does not give it.

    @classmethod
    def of(cls, meta: "ObjectMeta") -> "ObjectVersion":
        return cls(meta["e_tag"] or "", meta["size"], meta["version"])


class Bucket:
    def __init__(self, url: str) -> None:
        self.url = url

    def locate(self, name: str) -> str:
        return f"{self.url}/{name}"

    def read(self, name: str) -> bytes | None:
        return self._read_with_version(name)[0]

    def create(self, name: str, data: bytes) -> bool:
        return send(self.url, put, name, data, None)

    def write(self, name: str, data: bytes) -> None:
        self.update(name, lambda _: data)

    def update(self, name: str, edit: Edit) -> None:
        for _ in range(_MAX_RACES):
            stored, version = self._read_with_version(name)
            data = edit(stored)
            if data is None or send(self.url, put, name, data, version):
                return
        raise TimeoutError(f"{self.locate(name)}: other writers kept changing it")

    def remove(self, name: str) -> None:
        send(self.url, delete, name)

    def _read_with_version(self, name: str) -> tuple[bytes | None, ObjectVersion | None]:
        with ignoring(FileNotFoundError):
            return send(self.url, get, name)
        return None, None


def names_a_document(url: str) -> bool:
    return url.endswith(".json") and url.count("/") > 2


def get(client: "ObjectStore", name: str, limit: float = inf) -> tuple[bytes, ObjectVersion]:
    """Fetch an object and its version. If it is larger than `limit`, only its start is fetched."""
    result = client.get(name)
    version = ObjectVersion.of(result.meta)
    if version.size > limit:
        return bytes(next(iter(result.stream(START_BYTES))))[:START_BYTES], version
    return bytes(result.bytes()), version


def put(client: "ObjectStore", name: str, data: bytes, version: ObjectVersion | None) -> bool:
    """Write an object if it is still at `version` (for None, if there is none). False otherwise."""
    from obstore.exceptions import AlreadyExistsError, PreconditionError
    from obstore.store import GCSStore

    try:
        condition: PutMode = "create"
        if version is not None:
            condition, generation = {"e_tag": version.e_tag}, version.generation
            if generation is None and isinstance(client, GCSStore):
                e_tag, _, generation = ObjectVersion.of(client.head(name))
                if e_tag != version.e_tag:
                    return False
            if generation:
                condition = {"e_tag": version.e_tag, "version": generation}
        kind = "application/octet-stream" if name.endswith(".parquet") else "application/json"
        client.put(name, data, mode=condition, attributes={"Content-Type": kind})
    except (AlreadyExistsError, PreconditionError):
        return False
    except FileNotFoundError:
        if version is None:  # the bucket is what is missing
            raise
        return False
    return True


def delete(client: "ObjectStore", name: str) -> None:
    with suppress(FileNotFoundError):
        client.delete(name)
