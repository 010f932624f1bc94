"""Files of the Hugging Face hub, and its errors, which libraries wrap in errors of their own."""

from pathlib import Path


def file_of(location: str, commit: str, name: str) -> Path:
    """Without a commit, the location is a folder."""
    from huggingface_hub import hf_hub_download

    if commit:
        return Path(hf_hub_download(location.partition("@")[0], name, revision=commit))
    return Path(location, name)


def reason_for(error: BaseException) -> str:
    """One line. For a gated model, the error's own first line would give only a status code."""
    from huggingface_hub.errors import GatedRepoError

    cause: BaseException | None = error
    while cause and not isinstance(cause, GatedRepoError):
        cause = cause.__cause__
    if cause:
        return (
            "the model is gated. Accept its terms on its page on the Hugging Face hub, "
            "then run `hf auth login` or set HF_TOKEN"
        )
    return str(error).strip().partition("\n")[0].rstrip(".")
