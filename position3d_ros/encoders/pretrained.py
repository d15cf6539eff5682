"""This module downloads, verifies and loads the pretrained encoders."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from huggingface_hub import constants, hf_hub_download, snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging

from position3d_ros.encoders.checksums import Checksum
from position3d_ros.errors import ModelError, first_line

UNPINNED_FILE = "unpinned"  # in a user's folder, it says that the encoder there is another one on purpose
_ANY_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "preprocessor_config.json", "vocab.*"]
_ANY_FILES += ["merges.txt", "model.safetensors", "model-*.safetensors", "model.*.index.json"]


@dataclass(frozen=True)
class Pretrained:
    """An encoder exactly as the shipped weights were trained on it. A copy is known by its files, wherever it lies."""

    name: str  # on the Hugging Face hub
    variable: str  # an environment variable that may name a folder with the same files
    revision: str  # a commit on the hub
    files: dict[str, Checksum]

    def local_folder(self, thorough: bool = False) -> Path | None:
        """The user's folder, else a cached copy. A damaged one is refused; `thorough` reads every byte to tell."""
        if folder := self._users_folder():
            if missing := [name for name in self.files if not (folder / name).is_file()]:
                raise ModelError(f"{self.variable} names {folder}, which lacks {', '.join(missing)} of {self.name}")
            if not (folder / UNPINNED_FILE).exists():
                self._check(folder, thorough)
            return folder
        if folder := self._cached(thorough):
            return folder
        if all((self._snapshots() / self.revision / name).is_file() for name in self.files):
            self._check(self._snapshots() / self.revision, thorough)
        return None

    def folder(self) -> Path:
        """Return the encoder's folder, and download it only if there is no local copy."""
        return self.local_folder() or self._download()

    def repair(self) -> None:
        """Verify every byte of the copy that is served, and fetch what is missing or damaged."""
        if (folder := self._users_folder()) is None:
            if not self._cached(thorough=True):
                self._download()
        elif folder.name == self._folder_name and not (folder / UNPINNED_FILE).exists():
            self.copy_into(folder.parent)
        else:  # `copy_into` did not make it, so it may hold the only copy of the user's own weights
            self.local_folder(thorough=True)

    def copy_into(self, parent: Path) -> Path:
        """Make a verified copy in a folder there, or repair the one that it has."""
        folder = parent / self._folder_name
        folder.mkdir(parents=True, exist_ok=True)
        if damaged := self._damaged(folder, thorough=True):
            with TemporaryDirectory(dir=folder) as scratch:
                source = self._users_folder()
                if source is None or self._damaged(source, thorough=True):
                    source = self._cached(thorough=True) or self._download(None if _cache_is_writable() else scratch)
                for name in damaged:  # each appears whole, or not at all
                    Path(shutil.copyfile(source / name, Path(scratch) / name)).replace(folder / name)
        return folder

    def load(self, device: torch.device, dtype: torch.dtype) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        """The frozen model and its tokenizer."""
        folder = self.folder()
        try:
            model = load_encoder(folder, dtype)
            with loading(folder):
                tokenizer = AutoTokenizer.from_pretrained(folder)
        except ModelError as error:
            raise ModelError(f"{error}; if a file is damaged, {self._remedy(folder)}") from error
        return model.to(device), tokenizer

    @property
    def _folder_name(self) -> str:
        return self.name.rpartition("/")[2]

    def _users_folder(self) -> Path | None:
        return Path(os.environ[self.variable]).expanduser() if os.environ.get(self.variable) else None

    def _snapshots(self) -> Path:
        return Path(constants.HF_HUB_CACHE) / f"models--{self.name.replace('/', '--')}" / "snapshots"

    def _cached(self, thorough: bool) -> Path | None:
        """Another commit's snapshot serves too, if it has the same files."""
        with suppress(OSError):
            folders = sorted(self._snapshots().iterdir(), key=lambda folder: (folder.name != self.revision, folder))
            for folder in folders:
                # A start takes the first that passes the quick test, so that is the one to verify.
                if not self._damaged(folder, thorough=False):
                    return None if thorough and self._damaged(folder, thorough) else folder
        return None

    def _damaged(self, folder: Path, thorough: bool) -> list[str]:
        return [name for name, checksum in self.files.items() if not checksum.matches(folder / name, thorough)]

    def _check(self, folder: Path, thorough: bool) -> None:
        if damaged := self._damaged(folder, thorough):
            raise ModelError(
                f"{folder / damaged[0]} is damaged, or is not that of {self.name} at revision {self.revision[:7]}: "
                + self._remedy(folder)
            )

    def _remedy(self, folder: Path) -> str:
        if folder != self._users_folder() or folder.name == self._folder_name:
            return "run `position3d download`"
        return f"run `position3d download --to DIR`, and set {self.variable} as it says"

    def _download(self, cache: str | None = None) -> Path:
        """Into the hub's cache, unless another is given. Only what that lacks, or has damaged, is fetched."""
        if cache is None and not _cache_is_writable():
            raise ModelError(
                f"cannot download {self.name}, since {constants.HF_HUB_CACHE} is read-only: set HF_HOME to a writable "
                f"folder, or run `position3d download --to DIR` and set {self.variable} as it says"
            )
        try:
            try:
                return self._download_revision(self.revision, cache)
            except HfHubHTTPError:  # a mirror may have only the newest commit, and the checksums tell if that will do
                return self._download_revision("main", cache)
        except Exception as error:  # the hub's client lets its HTTP library's errors through
            raise ModelError(
                f"cannot download {self.name} ({first_line(error)}). On another machine run "
                f"`position3d download --to DIR`, copy DIR here, and set {self.variable} as it says"
            ) from error

    def _download_revision(self, revision: str, cache: str | None) -> Path:
        for name, checksum in self.files.items():
            download = partial(hf_hub_download, self.name, name, revision=revision, cache_dir=cache)
            path = Path(download())
            if not checksum.matches(path, thorough=True):
                download(force_download=True)
                if not checksum.matches(path, thorough=True):
                    raise ModelError(f"the hub's {name} is not that of revision {self.revision[:7]}")
        return path.parent


def _cache_is_writable() -> bool:
    with suppress(OSError):
        os.makedirs(constants.HF_HUB_CACHE, exist_ok=True)
    return os.access(constants.HF_HUB_CACHE, os.W_OK)


def fetch(name: str | Path) -> Path:
    """The folder of any encoder, given as one or by its name on the hub."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    if name == MINILM.name:  # its cached copy is filed under a commit, where the hub's client would not look
        return MINILM.folder()
    try:
        folder = Path(snapshot_download(str(name), allow_patterns=_ANY_FILES))
        if not any(folder.glob("*.safetensors")):  # transformers reads tensors from it, and runs none of its code
            snapshot_download(str(name), allow_patterns=["pytorch_model*.bin*"])
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise ModelError(f"{name} is no folder, and cannot be downloaded ({first_line(error)})") from error
    return folder


def load_encoder(folder: Path, dtype: torch.dtype, **changes: int) -> PreTrainedModel:
    """Load a frozen encoder. `changes` override its config."""
    with loading(folder):
        if not folder.is_dir():
            raise FileNotFoundError("there is no such folder")
        model = AutoModel.from_pretrained(folder, dtype=dtype, weights_only=True, trust_remote_code=False, **changes)
        return model.eval().requires_grad_(False)


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Keep transformers quiet, and name the folder in its errors."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # safetensors, tokenizers and transformers each have their own
        raise ModelError(f"cannot load the encoder in {folder}: {first_line(error)}") from error
    finally:
        logging.enable_progress_bar()


SIGLIP = Pretrained(
    "google/siglip2-base-patch16-224",
    "POSITION3D_IMAGE_ENCODER",
    "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    {
        "config.json": Checksum("fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7", "0ce0c53ac7ee0d7b"),
        "model.safetensors": Checksum(
            "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b", "2c4383b5ad22d063"
        ),
        "tokenizer.json": Checksum(
            "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322", "839d86a9845a01c7"
        ),
        "tokenizer_config.json": Checksum(
            "14afe629fe4959b9e0d51e1852b8d9f7ad074f90a1a7125a4fcdd17f06e78fc8", "3403137f249065b9"
        ),
    },
)
MINILM = Pretrained(
    "sentence-transformers/all-MiniLM-L6-v2",
    "POSITION3D_TEXT_ENCODER",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    {
        "config.json": Checksum("953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41", "c2348cb57d1bcd08"),
        "model.safetensors": Checksum(
            "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db", "73b2b469c3d81496"
        ),
        "tokenizer.json": Checksum(
            "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037", "84f87435a38e8599"
        ),
        "tokenizer_config.json": Checksum(
            "acb92769e8195aabd29b7b2137a9e6d6e25c476a4f15aa4355c233426c61576b", "15f737b2fe2ce1e7"
        ),
    },
)
SAM = Pretrained(
    "facebook/sam2.1-hiera-tiny",
    "POSITION3D_MASK_ENCODER",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    {
        "config.json": Checksum("860aff9751b139d83a4ad7df1e5535416fded533e0ead02625edbefcb9953cce", "59f62d011e19e7da"),
        "model.safetensors": Checksum(
            "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7", "619527893b276991"
        ),
    },
)
ENCODERS = (SIGLIP, MINILM, SAM)
