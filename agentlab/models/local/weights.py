"""From what a user names to a GGUF file on this machine."""

import re
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
lazy from httpx2 import HTTPError
lazy from huggingface_hub import cached_assets_path, hf_hub_download, list_repo_files

from agentlab.errors import InputError, MissingExtraError, ModelError
lazy from agentlab.models.local.convert import convert

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SMOLLM = re.compile(r"HuggingFaceTB/SmolLM2-\d[\d.]*[MB]-Instruct")
_REPOSITORY = re.compile(r"(\w[\w.-]*/[\w.-]+)(?::(.+))?")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def is_smollm(source: str) -> bool:
    return bool(_SMOLLM.fullmatch(source))


def require_extra() -> None:
    if not all(map(find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
        raise MissingExtraError.of("The embedded model", "local")


def find(source: str) -> Path:
    """The file for a path or a repository. The network is used only if it is not here yet."""
    require_extra()
    path = Path(source).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(
                    f"{path} is not a GGUF file; give a .gguf file or a Hugging Face repository."
                )
        return path.resolve()
    named = _REPOSITORY.fullmatch(source)
    if not named or named[1].lower().endswith(".gguf") or path.exists():
        raise InputError(f"There is no file {source!r}; give a .gguf file or a repository as 'owner/name'.")

    try:
        if is_smollm(source) or source == ENCODER:
            return _converted(source)
        return _downloaded(named[1], named[2] or "")
    except (OSError, HTTPError) as error:
        raise ModelError(f"Could not get {source!r} from Hugging Face: {error}") from error


def choose(repository: str, files: list[str], wanted: str) -> list[str]:
    """The parts of the one model among a repository's files that `wanted` names."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".gguf") and "mmproj" not in file:
            models.setdefault(_PART.sub("", file), []).append(file)
    if not models:
        raise InputError(f"{repository} holds no GGUF file; look for a repository whose name ends in -GGUF.")
    ending = re.compile(rf"(^|[^a-z0-9]){re.escape(wanted.removesuffix('.gguf') or 'Q4_K_M')}\.gguf$", re.I)
    matches = [name for name in models if ending.search(name) or (len(models) == 1 and not wanted)]
    if len(matches) != 1:
        raise InputError(f"Choose one of {list(models)}, as in '{repository}:{next(iter(models))}'.")
    return models[matches[0]]


def _folder(source: str) -> Path:
    return Path(cached_assets_path("agentlab", re.sub(r"[/:]", "--", source), "gguf"))


def _downloaded(repository: str, wanted: str) -> Path:
    # Which file was chosen is noted, so that later starts need no network.
    note = _folder(f"{repository}:{wanted}") / "path.txt"
    if note.exists() and (held := Path(note.read_text("utf-8"))).is_file():
        return held
    parts = [
        hf_hub_download(repository, file) for file in choose(repository, list_repo_files(repository), wanted)
    ]
    note.write_text(parts[0], "utf-8")
    return Path(parts[0])


def _converted(repository: str) -> Path:
    target = _folder(repository) / ("q8_0.gguf" if repository == ENCODER else "q4_0.gguf")
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            files = ("config.json", "tokenizer.json", "model.safetensors")
            config, tokenizer, tensors = (Path(hf_hub_download(repository, file)) for file in files)
            partial = target.with_suffix(".partial")
            convert(config, tokenizer, tensors, partial)
            partial.replace(target)
    return target
