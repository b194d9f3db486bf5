"""Downloads from the Hugging Face Hub, with failures turned into messages that say what to do."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from zoo_core.messages import ZooError

_TIMEOUT = 5  # seconds to wait for the Hub's first answer
_TENSOR_FILES = ".safetensors", ".onnx"


def split_reference(reference: str) -> tuple[str, str | None]:
    """`user/repo@revision` as its two parts."""
    repo, _, revision = reference.partition("@")
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", repo, re.ASCII) or ".." in reference:
        raise ZooError(f"{reference!r} does not name a Hub repository; write user/repo or user/repo@revision.")
    return repo, revision or None


class Unreachable(ZooError):
    pass


@contextmanager
def explained(repo: str) -> Iterator[None]:
    from huggingface_hub import errors, get_token

    try:
        yield
    except errors.RevisionNotFoundError:
        raise ZooError(f"The Hub repository {repo} has no such revision.") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status == 401 and not get_token():
            message = f"{repo} is private or does not exist, and there is no token. Log in with `hf auth login`."
        elif status == 401:
            message = f"The Hub did not accept your token for {repo}. Log in again with `hf auth login`."
        elif status == 403:
            message = f"You have no right to do this with {repo}: it is gated, not yours, or your token cannot write."
        elif status == 404:
            message = f"There is no repository {repo} on the Hub that your account can see."
        else:
            raise Unreachable(f"The Hub answered {status} for {repo}: {error.server_message or 'no reason'}.") from None
        raise ZooError(message) from None
    except Exception as error:  # the client's HTTP library changes between releases, and its errors with it
        causes = error, error.__cause__
        if any(
            isinstance(cause, ConnectionError | errors.LocalEntryNotFoundError | errors.HfHubHTTPError)
            or "http" in type(cause).__module__
            for cause in causes
        ):
            reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            raise Unreachable(f"The Hub cannot be reached for {repo}, or the transfer broke off: {reason}.") from None
        raise


def download(reference: str, patterns: Sequence[str], check: Callable[[Path], object] | None = None) -> Path:
    """The cached folder of a repository's files that match `patterns`.

    With `check`, the Hub is asked for newer files first, and the cache serves only if it cannot be reached.
    `check` sees the folder once it has `config.json`, and can refuse it before any weights are fetched.
    """
    from huggingface_hub import HfApi, errors, snapshot_download

    repo, revision = split_reference(reference)

    def snapshot(offline: bool, wanted: Sequence[str] = patterns) -> Path:
        return Path(snapshot_download(repo, revision=revision, allow_patterns=list(wanted), local_files_only=offline))

    try:
        folder = snapshot(offline=True)
        cached = (
            folder
            if (folder / "config.json").exists() and any(f.suffix in _TENSOR_FILES for f in folder.iterdir())
            else None
        )
    except errors.LocalEntryNotFoundError:
        cached = None
    if cached and not check:
        return cached
    try:
        with explained(repo):
            HfApi().model_info(repo, revision=revision, timeout=_TIMEOUT)
            if check:
                check(snapshot(False, ["config.json"]))
            return snapshot(offline=False)
    except Unreachable as error:
        if cached:
            return cached
        raise ZooError(f"{error} It is not in the cache either.") from None
