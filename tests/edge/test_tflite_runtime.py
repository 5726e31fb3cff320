"""tflite-runtime cannot share an environment with TensorFlow. `make .venv-tflite/installed` builds its own."""

import subprocess

import numpy as np

from trackalt_bridge.wire.csv.encoder import encode_updates
from trackalt_bridge.wire.csv.lines import decode_answer
from trackalt_edge.engine import differing


def test_tflite_runtime_gives_litert_s_answers_to_within_rounding(program, pytestconfig, model_path, answer, updates):
    command = program(str(pytestconfig.rootpath / ".venv-tflite/bin/trackalt"))
    arguments = [command, "run", model_path, "--in", "-", "--interpreter", "tflite"]
    lines = subprocess.run(arguments, input=encode_updates(updates), capture_output=True, check=True).stdout
    answers = np.concatenate([decode_answer(line) for line in lines.splitlines() if not line.startswith(b"#")])
    assert not differing(answers, answer(updates)).any()


def test_asking_for_it_where_it_is_missing_names_the_extra(trackalt, model_path):
    done = trackalt("run", model_path, "--in", "-", "--interpreter", "tflite", input="")
    assert done.returncode == 2
    assert "trackalt[tflite]" in done.stderr
