"""Publishes a checkpoint on the Hugging Face Hub."""

from typing import TYPE_CHECKING

from huggingface_hub import CommitOperationAdd, HfApi, get_token

from zoo_core.messages import ZooError
from zoo_core.parts.hub_files import explained, split_reference

if TYPE_CHECKING:
    from zoo_core.models.model import Model


def push(model: "Model", repo: str, public: bool) -> str:
    """One commit, so a failed upload changes nothing. Without `public`, nothing goes where strangers can read it."""
    if split_reference(repo)[1] or "/" not in repo:
        raise ZooError(f"Name the repository as USER/REPO, not {repo!r}.")
    files = model.files(reference=f"hf:{repo}")
    if not get_token():
        raise ZooError("Publishing needs a Hugging Face token that can write. Log in with `hf auth login`.")
    api = HfApi()
    with explained(repo):
        address = api.create_repo(repo, private=not public, exist_ok=True)
        private = api.model_info(repo).private
        if not private and not public:
            raise ZooError(f"{repo} exists and is public, so nothing was uploaded. Add --public to publish there.")
        operations = [CommitOperationAdd(name, content) for name, content in files.items()]
        api.create_commit(repo, operations, commit_message="Upload a zoo model")
        if private and public:
            api.update_repo_settings(repo, private=False)
    return str(address)
