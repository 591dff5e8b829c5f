"""Models on the Hugging Face Hub: owner/name[/subfolder][@revision]."""

import re
from pathlib import Path
from typing import NamedTuple

from audit.errors import BadInputError, first_line
from audit.progress import is_first_process

_PART = r"\w[\w.=+-]*"
_ADDRESS = re.compile(rf"(?P<repo>(?:{_PART}/)?{_PART})(?P<subfolder>(?:/{_PART})*)/?(?:@(?P<revision>[\w./-]+))?")


class HubAddress(NamedTuple):
    repo: str
    subfolder: str
    revision: str | None

    @classmethod
    def of(cls, source: str) -> "HubAddress":
        parts = _ADDRESS.fullmatch(source)
        # A mistyped path under a folder that exists is no business of the hub's.
        if not parts or (parts["subfolder"] and Path(source.partition("/")[0]).is_dir()):
            raise BadInputError(f"model {source}: no such folder, and not a hub id such as owner/name")
        return cls(parts["repo"], parts["subfolder"].lstrip("/"), parts["revision"])

    def commit_of(self, folder: Path) -> str:
        """The commit that `fetch` downloaded into this folder."""
        return folder.parts[-1 - len(Path(self.subfolder).parts)]


def fetch(source: str, patterns: list[str], commit: str | None = None) -> Path:
    """Downloads the files that match `patterns`, and returns their folder.

    Without a `commit` only small files are wanted, and a subfolder gets those at the top of its repository too.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

    repo, subfolder, revision = HubAddress.of(source)
    wanted = [f"{subfolder}/{pattern}" for pattern in patterns] if subfolder else patterns
    wanted = wanted if commit else [*wanted, *patterns]
    (enable_progress_bars if commit and is_first_process() else disable_progress_bars)()
    try:
        folder = Path(snapshot_download(repo, revision=commit or revision, allow_patterns=wanted), subfolder)
    except Exception as error:  # The hub's client raises its HTTP library's errors too, and has changed library.
        raise BadInputError(f"model {source}{_advice(error)}") from error
    finally:
        disable_progress_bars()
    if subfolder and not folder.is_dir():
        raise BadInputError(f"model {source}: {repo} has no subfolder {subfolder}; check its spelling")
    return folder


def _advice(error: Exception) -> str:
    from huggingface_hub import errors, is_offline_mode

    if isinstance(error, errors.GatedRepoError):
        return " is gated: accept its terms on the hub, then `hf auth login` or set HF_TOKEN"
    if isinstance(error, errors.RevisionNotFoundError):
        return ": the hub has no such revision; after @ give a branch, a tag or a commit"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            ": no such folder, and no such model on the hub; check its spelling, and if it is private, `hf auth login`"
        )
    if is_offline_mode():
        return ": no such folder, and not in the hub's cache; unset HF_HUB_OFFLINE, or give a folder that holds it"
    cause = error.__cause__ or error
    if isinstance(cause, errors.HfHubHTTPError):
        status = cause.response.status_code
        return f": no such folder, and the hub refused it with {status}; check its spelling and your login"
    return (
        f": no such folder, not in the hub's cache, and the hub cannot be reached ({first_line(cause)[:100]}); "
        "check the network, or download it elsewhere and give its folder"
    )
