"""Downloads from the Hugging Face hub, into its usual cache."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)

from engine.architecture import Unsupported
from grader.core.exits import lack_of_room

SHARD = re.compile(r"(?P<stem>.+)-\d{5}-of-(?P<count>\d{5})\.safetensors")
ESSENTIAL = ("config.json", "tokenizer.json")  # a model may lack any other small file

# The hub's client fails on a time-out of some weeks, which people set to mean "none".
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)
constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, 86_400)


def download(name: str, patterns: Sequence[str]) -> Path:
    """The folder with these files. Other programs fill the same cache, often only in part."""
    try:
        with suppress(LocalEntryNotFoundError):  # a model that is here needs no word with the hub
            folder = _snapshot(name, patterns, local_files_only=True)
            if not _lacking(name, folder, patterns):
                return folder
        return _complete(name, patterns)
    except HFValidationError:
        raise Unsupported("that is neither a folder nor a hub name like owner/model") from None
    except Exception as error:  # the library passes on the errors of whatever it downloads with
        raise Unsupported(_why(error)) from None


def _snapshot(name: str, patterns: Sequence[str], local_files_only: bool = False) -> Path:
    wanted = list(patterns)
    return Path(snapshot_download(name, allow_patterns=wanted, local_files_only=local_files_only))


def _complete(name: str, patterns: Sequence[str]) -> Path:
    folder = _snapshot(name, patterns)  # out of the hub's reach, this is whatever the cache has
    for file in _lacking(name, folder, patterns):
        try:
            hf_hub_download(name, file, revision=folder.name)
        except LocalEntryNotFoundError:  # the hub does not answer
            if file in ESSENTIAL or file.endswith(".safetensors"):
                raise
        except EntryNotFoundError:
            pass  # the model has no such file, and the cache now remembers that
    return folder


def _lacking(name: str, folder: Path, patterns: Sequence[str]) -> list[str]:
    """What is neither in the folder nor known to be absent from the hub."""
    lacking = set()
    for pattern in patterns:
        found = [path.name for path in folder.glob(pattern) if path.exists()]
        if not found and try_to_load_from_cache(name, pattern) is None:
            lacking.add(pattern.replace("*", ""))  # for weights, their name when in one piece
        for shard in filter(None, map(SHARD.fullmatch, found)):
            stem, count = shard["stem"], int(shard["count"])
            every = {f"{stem}-{n:05}-of-{count:05}.safetensors" for n in range(1, count + 1)}
            lacking |= every.difference(found)
    return sorted(lacking)


def _why(error: Exception) -> str:
    if lack_of_room(error) or isinstance(error, PermissionError):
        return (
            f"it cannot be stored in {constants.HF_HUB_CACHE} ({error}). Make room there, or name "
            "another folder in HF_HOME"
        )
    for one in (error, error.__cause__):
        if isinstance(one, HfHubHTTPError) and one.response is not None:
            return (
                f"there is no such folder, and the hub answers {one.response.status_code}. Check "
                "the name; a gated model needs HF_TOKEN"
            )
    return (
        f"it could not be downloaded ({error.__cause__ or error}). Check the network and the free "
        "disk space, or give the folder of a copy as MODEL"
    )
