"""The model file: a zip of a JSON manifest, two TFLite files and plain arrays, named by a hash of them all."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.atomic import replacing
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import ANSWER, UPDATE, Answers, Updates
from trackalt_edge.manifest import FORMAT_VERSION, Manifest
from trackalt_edge.site_model import FEATURE_COUNT, INPUT, MAX_RADARS, RADAR, SITE, SiteModel

# The largest honest model, with every radar, unpacks to about 1 MB.
MAX_UNPACKED_BYTES = 16 << 20
MANIFEST, CNN_LSTM, SVM = "manifest.json", "cnn_lstm.tflite", "svm.tflite"
CORAL_CNN_LSTM, CORAL_SVM = "cnn_lstm_edgetpu.tflite", "svm_edgetpu.tflite"


@dataclass
class Model:
    """Everything that the engine needs."""

    manifest: Manifest
    site_model: SiteModel
    cnn_lstm: bytes
    svm: bytes
    test_updates: Updates
    test_answers: Answers
    coral_cnn_lstm: bytes = b""  # compiled for the Edge TPU, where that was asked for
    coral_svm: bytes = b""


class _Version(msgspec.Struct):
    format_version: int


def _packed(array: NDArray[np.void]) -> bytes:
    clean = np.zeros(array.shape, array.dtype)
    for name in array.dtype.names or ():  # field by field, so that no padding byte reaches the hash
        clean[name] = array[name]
    buffer = io.BytesIO()
    np.save(buffer, clean, allow_pickle=False)
    return buffer.getvalue()


def _unpacked(content: bytes, dtype: np.dtype) -> NDArray[np.void]:
    """Fields go by name, so an array still opens after its record gains a field or changes order."""
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    array = np.zeros(len(stored), dtype)
    for name in stored.dtype.names or ():
        array[name] = stored[name]
    return array


def _model_id(members: dict[str, bytes]) -> str:
    """A hash of every member, with the manifest's own `model_id` left out."""
    manifest = msgspec.json.decode(members[MANIFEST], type=dict) | {"model_id": ""}
    digest = hashlib.sha256()
    for name, content in sorted((members | {MANIFEST: msgspec.json.encode(manifest)}).items()):
        digest.update(f"{name} {len(content)} ".encode() + content)
    return digest.hexdigest()[:16]


def save_model(model: Model, path: Path) -> None:
    """Write the model, and set its id."""
    arrays = {field.name: getattr(model.site_model, field.name) for field in fields(SiteModel)}
    arrays |= {"test_updates": model.test_updates, "test_answers": model.test_answers}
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
    layouts = {"site": SITE, "radars": RADAR, "step_inputs": INPUT, "window_inputs": INPUT}
    site_model = SiteModel(**{name: _unpacked(members[f"{name}.npy"], dtype) for name, dtype in layouts.items()})
    test_updates = _unpacked(members["test_updates.npy"], UPDATE)
    test_answers = _unpacked(members["test_answers.npy"], ANSWER)
    # Compiled code checks no index.
    features = np.concatenate([site_model.step_inputs["feature"], site_model.window_inputs["feature"]])
    if not (
        len(site_model.site) == 1
        and 1 <= len(site_model.radars) <= MAX_RADARS
        and ((features >= 0) & (features < FEATURE_COUNT)).all()
        and len(test_updates) == len(test_answers)
        and all(1 < np.diff(site_model.site[span][0])[0] < 1e9 for span in ("east_span_m", "north_span_m"))
    ):
        raise ValueError("its arrays do not fit together")
    coral = members.get(CORAL_CNN_LSTM, b""), members.get(CORAL_SVM, b"")
    return Model(manifest, site_model, members[CNN_LSTM], members[SVM], test_updates, test_answers, *coral)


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
        ValueError,
        RuntimeError,
        OSError,
        MemoryError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged or is not a trackalt model: {cause}. Copy or convert it again.") from error
