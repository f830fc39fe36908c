"""Downloads from the Hugging Face hub, into its usual cache."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

from labs.architecture import Unsupported


def download(name: str, patterns: Sequence[str]) -> Path:
    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns)))
    except HFValidationError:
        raise Unsupported("that is neither a folder nor a hub name like owner/model") from None
    except LocalEntryNotFoundError:
        raise Unsupported(
            "it is not downloaded yet, and the hub cannot be reached. Check the network, or give "
            "the folder of a copy as MODEL"
        ) from None
    except HfHubHTTPError as error:
        raise Unsupported(
            f"there is no such folder, and the hub answers {error.response.status_code}. Check the "
            "name; a gated model needs HF_TOKEN"
        ) from None
