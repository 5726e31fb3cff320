"""The model file: a zip of a JSON manifest, two TFLite files and plain arrays, named by a hash of them all."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import UPDATE, Updates
from trackalt_edge.model import migrations
from trackalt_edge.model.manifest import FORMAT_VERSION, Manifest
from trackalt_edge.site_model import FEATURE_NAMES, INPUT, MAX_RADARS, NAMED_INPUT, RADAR, SITE, SiteModel

# The largest honest model, with every radar, unpacks to about 1 MB.
MAX_UNPACKED_BYTES = 16 << 20
MANIFEST, CNN_LSTM, SVM = "manifest.json", "cnn_lstm.tflite", "svm.tflite"
CORAL_CNN_LSTM, CORAL_SVM = "cnn_lstm_edgetpu.tflite", "svm_edgetpu.tflite"
NO_PROBES = np.zeros((0, 0), np.int8)


@dataclass
class Model:
    """Everything that the engine needs."""

    manifest: Manifest
    site_model: SiteModel
    cnn_lstm: bytes
    svm: bytes
    sample: Updates  # a few of the site's updates, to warm up and to measure speed with
    probes: NDArray[np.int8]  # rows of int8 inputs to both networks, each with its outputs; format 1 has none
    coral_cnn_lstm: bytes = b""  # compiled for the Edge TPU, where that was asked for
    coral_svm: bytes = b""


class _Version(msgspec.Struct):
    format_version: int


def _packed(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    # Field by field, so that no padding byte reaches the hash.
    np.save(buffer, migrations.by_name(array, array.dtype) if array.dtype.names else array, allow_pickle=False)
    return buffer.getvalue()


def _named(inputs: NDArray[np.void]) -> NDArray[np.void]:
    return np.array([(FEATURE_NAMES[position], *scaling) for position, *scaling in inputs.tolist()], NAMED_INPUT)


def _numbered(path: Path, named: NDArray[np.void]) -> NDArray[np.void]:
    if unknown := [name for name in named["name"].tolist() if name not in FEATURE_NAMES]:
        raise InputError(f"{path} needs the input {unknown[0]!r}, which this trackalt does not have. Upgrade it.")
    return np.array([(FEATURE_NAMES.index(name), *scaling) for name, *scaling in named.tolist()], INPUT)


def _model_id(members: dict[str, bytes]) -> str:
    """A hash of every member, with the manifest's own `model_id` left out."""
    manifest = msgspec.json.decode(members[MANIFEST], type=dict) | {"model_id": ""}
    digest = hashlib.sha256()
    for name, content in sorted((members | {MANIFEST: msgspec.json.encode(manifest)}).items()):
        digest.update(f"{name} {len(content)} ".encode() + content)
    return digest.hexdigest()[:16]


def save_model(model: Model, path: Path) -> None:
    """Write the model, and set its id."""
    site_model, model.manifest.format_version = model.site_model, FORMAT_VERSION
    arrays: dict[str, NDArray[Any]] = {
        "site": site_model.site,
        "radars": site_model.radars,
        "step_inputs": _named(site_model.step_inputs),
        "window_inputs": _named(site_model.window_inputs),
        "sample": model.sample,
        "probes": model.probes,
    }
    members = {MANIFEST: msgspec.json.encode(model.manifest), CNN_LSTM: model.cnn_lstm, SVM: model.svm}
    if model.coral_cnn_lstm:
        members |= {CORAL_CNN_LSTM: model.coral_cnn_lstm, CORAL_SVM: model.coral_svm}
    members |= {f"{name}.npy": _packed(array) for name, array in arrays.items()}
    model.manifest.model_id = _model_id(members)
    members[MANIFEST] = msgspec.json.format(msgspec.json.encode(model.manifest))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated: one seed, one file


def _members(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise ValueError("it is not packed as a model is")  # only these two unpack in bounded steps
        return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}


def _model_from(path: Path, members: dict[str, bytes]) -> Model:
    version = msgspec.json.decode(members[MANIFEST], type=_Version).format_version
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is a model of format {version}; this trackalt reads up to {FORMAT_VERSION}. Upgrade it."
        )
    manifest = msgspec.json.decode(members[MANIFEST], type=Manifest)
    if manifest.model_id != _model_id(members):
        raise ValueError("its content does not match its id")

    def stored(name: str) -> NDArray[Any]:
        return np.asarray(np.load(io.BytesIO(members[f"{name}.npy"]), allow_pickle=False))

    site, radars = migrations.by_name(stored("site"), SITE), migrations.by_name(stored("radars"), RADAR)
    inputs = [stored("step_inputs"), stored("window_inputs")]
    if version == 1:
        sample, probes = migrations.by_name(stored("test_updates"), UPDATE), NO_PROBES
        migrations.complete_format_1_site(site, stored("site"), sample)
        inputs = [migrations.format_1_inputs(each) for each in inputs]
    else:
        sample, probes = migrations.by_name(stored("sample"), UPDATE), stored("probes")
    # Compiled code checks no index.
    if not (
        len(site) == 1
        and 1 <= len(radars) == (1 if site["from_pressure"].all() else len(manifest.training.radars)) <= MAX_RADARS
        and (probes.dtype, probes.ndim) == (np.int8, 2)
        and all(1 < np.diff(site[span][0])[0] < 1e9 for span in ("east_span_m", "north_span_m"))
    ):
        raise ValueError("its arrays do not fit together")
    site_model = SiteModel(site, radars, *(_numbered(path, each) for each in inputs))
    coral = members.get(CORAL_CNN_LSTM, b""), members.get(CORAL_SVM, b"")
    return Model(manifest, site_model, members[CNN_LSTM], members[SVM], sample, probes, *coral)


def load_model(path: Path) -> Model:
    """Read and check a model file. Nothing in it is executed, and nothing is written."""
    if not path.is_file():
        cure = "It is a folder: `trackalt convert` makes a model from a run." if path.is_dir() else "Check the path."
        raise InputError(f"There is no model file {path}. {cure}")
    try:
        return _model_from(path, _members(path))
    except PermissionError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        IndexError,
        ValueError,
        RuntimeError,
        OSError,
        MemoryError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged or is not a trackalt model: {cause}. Copy or convert it again.") from error
