"""The model file: a zip archive of one JSON document and NumPy arrays, with no pickle."""

import io
import json
import os
import zipfile
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ogive import __version__
from ogive.core.memory import require_bytes
from ogive.errors import InputError, OgiveError
from ogive.model.output import PathLike, replacing

FORMAT, VERSION = "ogive model", 1
_DOCUMENT = "model.json"


def write_state(path: PathLike, state: dict[str, Any], inputs: Iterable[PathLike] = ()) -> None:
    """Save nested plain data. Equal states give equal bytes."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"$array": name}

    stamp = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    document = json.dumps(stamp | state, default=set_aside, indent=1)
    with replacing(path, inputs) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 1e9) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_state[Loaded](path: PathLike, build: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """Load what `write_state` saved and `build` on it. Any fault names the file."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            if file.read(2) != b"PK":
                raise InputError(f"{name} is not an ogive model")
            with zipfile.ZipFile(file) as archive:
                return build(_unpack(archive, name))
    except OgiveError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read the model {name}: {error.strerror}") from None
    except Exception as error:  # zip, JSON, NumPy and the model's own checks each have their own
        raise InputError(f"the model {name} is damaged: {error}") from error


def _unpack(archive: zipfile.ZipFile, name: str) -> dict[str, Any]:
    def fetch(entry: dict[str, Any]) -> Any:
        if "$array" not in entry:
            return entry
        return np.load(io.BytesIO(archive.read(entry["$array"])), allow_pickle=False)

    if _DOCUMENT not in archive.namelist():
        raise InputError(f"{name} is not an ogive model, or it is damaged")
    require_bytes(2 * sum(member.file_size for member in archive.infolist()), f"loading {name}")
    state = json.loads(archive.read(_DOCUMENT), object_hook=fetch)
    if state.get("format") != FORMAT:
        raise InputError(f"{name} is not an ogive model")
    if state["version"] > VERSION:
        raise InputError(
            f"{name} has format version {state['version']}, and this ogive reads up to "
            f"{VERSION}: upgrade ogive to load it"
        )
    return state
