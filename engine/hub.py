"""Downloads from the Hugging Face hub, into its usual cache."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

from labs.architecture import Unsupported


def download(name: str, patterns: Sequence[str]) -> Path:
    fetch = partial(snapshot_download, name, allow_patterns=list(patterns))
    try:
        with suppress(LocalEntryNotFoundError):  # a model that is here needs no word with the hub
            if any((folder := Path(fetch(local_files_only=True))).glob(patterns[0])):
                return folder
        return Path(fetch())
    except HFValidationError:
        raise Unsupported("that is neither a folder nor a hub name like owner/model") from None
    except Exception as error:  # the library passes on the errors of whatever it downloads with
        raise Unsupported(_why(error)) from None


def _why(error: Exception) -> str:
    for one in (error, error.__cause__):
        if isinstance(one, HfHubHTTPError):
            return (
                f"there is no such folder, and the hub answers {one.response.status_code}. Check "
                "the name; a gated model needs HF_TOKEN"
            )
    return (
        f"it could not be downloaded ({error.__cause__ or error}). Check the network, or give the "
        "folder of a copy as MODEL"
    )
