"""`trackalt run` with several outputs, and under a real Prometheus on loopback."""

import json
import select
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.edge.test_service import PATIENCE_S, RUN, Device
from tests.lines import decoded
from trackalt_bridge.wire.asterix.decoder import AsterixDecoder
from trackalt_bridge.wire.csv.encoder import encode_updates
from trackalt_edge.model.file import load_model, save_model
from trackalt_hardware.local_run import Pty

ALERTS = Path(__file__).parents[2] / "hardware/monitoring/alerts.yml"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def on_ellipsoid(model_path, tmp_path_factory):
    model, path = load_model(model_path), tmp_path_factory.mktemp("wgs84") / "site.trackalt"
    model.manifest.datum = "wgs84"
    save_model(model, path)
    return path


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def fetched(url):
    with OPENER.open(url, timeout=10) as response:
        return response.read()


def eventually(look):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := look():
                return found
        time.sleep(0.1)
    pytest.fail("it never came")


def test_with_one_of_three_outputs_stalled_the_others_lose_nothing(on_ellipsoid, updates):
    flood = np.resize(updates, 30_000)
    with ExitStack() as stack:
        stalled = stack.enter_context(closing(Pty()))
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        display = f"tcp://127.0.0.1:{server.getsockname()[1]}?format=asterix&source=9/9"
        device = stack.enter_context(
            closing(Device(on_ellipsoid, "--out", f"{stalled.name}?format=cot", "--out", display))
        )
        device.wait_until(lambda: device.statuses)
        client, blocks = stack.enter_context(server.accept()[0]), bytearray()

        def taken(count):
            while select.select([client], [], [], 0)[0]:
                blocks.extend(client.recv(2**20))
            return len(device.answers) == count

        for start in range(0, len(flood), 1000):
            device.send(encode_updates(flood[start : start + 1000]))
            device.wait_until(lambda start=start: taken(start + 1000))
        device.send(b"#reset\n")
        device.wait_until(lambda: taken(len(flood)) and device.statuses[-1]["updates"] == len(flood))
    assert len(decoded(AsterixDecoder(), bytes(blocks))[0]) == len(flood)
    assert [each["dropped"] > 0 for each in device.statuses[-1]["outputs"].values()] == [False, True, False]


def test_a_file_on_standard_input_outlasts_a_stalled_output_and_events_go_one_to_a_datagram(on_ellipsoid, updates):
    with closing(Pty()) as stalled, socket.socket(type=socket.SOCK_DGRAM) as tak:
        tak.bind(("127.0.0.1", 0))
        outputs = "-?format=tracks", stalled.name, f"udp://127.0.0.1:{tak.getsockname()[1]}?format=cot"
        command = [*RUN, on_ellipsoid, "--in", "-", *(f"--out={name}" for name in outputs)]
        done = subprocess.run(command, input=encode_updates(updates) * 5, capture_output=True, timeout=PATIENCE_S)
        assert done.returncode == 0, done.stderr
        assert [json.loads(line)["lat_deg"] for line in done.stdout.splitlines()] == updates["lat_deg"].tolist() * 5
        assert [ElementTree.fromstring(tak.recv(9999)).tag for _ in range(20)] == ["event"] * 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--in udp://0.0.0.0:8600 --out udp://127.0.0.2:8600", "come back as input"),
        ("--in - --out - --out -?format=tracks", "twice"),
        ("--in - --out -?format=cot", "datum is unstated"),
        ("--in - --metrics 9762", "not an address"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(trackalt, model_path, options, cause):
    done = trackalt("run", model_path, *options.split(), input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_port_can_go_without_its_status(trackalt, model_path, updates):
    lines = encode_updates(updates[:5]).decode()
    done = trackalt("run", model_path, "--in", "-", "--out", "-?status=off", input=lines + "#reset\n", check=True)
    assert [line[0] for line in done.stdout.splitlines()] == ["1"] * 5


def test_correct_writes_each_format_and_tshark_reads_the_corrected_altitudes(
    on_ellipsoid, site, trackalt, program, tmp_path
):
    outputs = "a.csv", "a.ast?format=asterix&source=9/9", "a.xml?format=cot", "a.jsonl?format=tracks"
    tracks = site / "test-tracks.csv.gz"
    trackalt("correct", on_ellipsoid, tracks, *(f"-o{name}" for name in outputs), cwd=tmp_path, check=True)
    rows = [line.split(",") for line in (tmp_path / "a.csv").read_text().splitlines()[1:]]
    assert [len((tmp_path / name).read_text().splitlines()) for name in ("a.xml", "a.jsonl")] == [len(rows)] * 2
    data, dump = (tmp_path / "a.ast").read_bytes(), ""
    for _ in range(200):
        size = int.from_bytes(data[1:3])
        dump, data = dump + f"0000 {data[:size].hex(' ')}\n", data[size:]
    subprocess.run(
        [program("text2pcap"), "-q", "-u", "8600,8600", "-", tmp_path / "a.pcap"], input=dump.encode(), check=True
    )
    command = [program("tshark"), "-r", tmp_path / "a.pcap", "-Tfields", "-easterix.062_130_VALUE"]
    feet = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    expected_m = [float(row[3]) for row in rows[:200] if row[7] in ("ok", "warming", "coasting")]
    assert [0.3048 * float(each) for each in feet] == pytest.approx(expected_m, abs=1.0)


def test_prometheus_scrapes_the_device_while_idle_clients_hold_on(model_path, updates, program, tmp_path):
    address, prometheus = free_address(), free_address()
    (tmp_path / "prometheus.yml").write_text(
        f"rule_files: ['{ALERTS}']\n"
        f"scrape_configs: [{{job_name: trackalt, scrape_interval: 1s, static_configs: [{{targets: ['{address}']}}]}}]"
    )
    with ExitStack() as stack:
        command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        server = subprocess.Popen(
            [*command, f"--web.listen-address={prometheus}"], cwd=tmp_path, stderr=subprocess.DEVNULL
        )
        stack.enter_context(server)
        stack.callback(server.kill)
        device = stack.enter_context(closing(Device(model_path, "--metrics", address)))
        device.wait_until(lambda: device.statuses)
        for _ in range(24):
            stack.enter_context(socket.create_connection(("127.0.0.1", int(address.split(":")[1]))))
        device.send(encode_updates(updates))
        device.wait_until(lambda: len(device.answers) == len(updates))
        query = f"http://{prometheus}/api/v1/query?query=sum(trackalt_answers_total)=={len(updates)}"
        eventually(lambda: json.loads(fetched(query))["data"]["result"])
        status = json.loads(fetched(f"http://{address}/status"))
        assert (status["updates"], status["device"]) == (len(updates), socket.gethostname())
        assert status["time"] == pytest.approx(time.time(), abs=30)
        subprocess.run(
            [program("promtool"), "check", "metrics"], input=fetched(f"http://{address}/metrics"), check=True
        )
        with pytest.raises(urllib.error.HTTPError, match="501"):
            fetched(urllib.request.Request(f"http://{address}/status", b"#reset"))


HEALTHY = {
    "up": "1x90",
    "trackalt_updates_total": "0+600x90",
    'trackalt_answers_total{status="ok"}': "0+590x90",
    'trackalt_answers_total{status="outside"}': "0+10x90",
    'trackalt_radar_drifted{radar="2"}': "0x90",
    "trackalt_live_coverage95_ratio": "0.94x90",
    "trackalt_live_aircraft": "30x90",
    "trackalt_truth_points_total": "0+100x90",
    "trackalt_dropped_total": "5x90",
}
TROUBLES = {
    "TrackaltDown": {"up": "0x90"},
    "TrackaltFeedSilent": {"trackalt_updates_total": "7x90"},
    "TrackaltManyOutside": {'trackalt_answers_total{status="outside"}': "0+400x90"},
    "TrackaltRadarDrifted": {'trackalt_radar_drifted{radar="2"}': "1x90"},
    "TrackaltBoundsNotHolding": {"trackalt_live_coverage95_ratio": "0.7x90"},
    "TrackaltNoTruth": {"trackalt_truth_points_total": "7x90"},
    "TrackaltAnswersDropped": {"trackalt_dropped_total": "0+9x90"},
}


def test_each_trouble_fires_its_own_alert_and_a_healthy_device_none(program, tmp_path):
    def case(alert, change):
        series = [
            {
                "series": name.replace("}", ',job="trackalt"}') if "{" in name else name + '{job="trackalt"}',
                "values": values,
            }
            for name, values in (HEALTHY | change).items()
        ]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] * bool(alert)
        check = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "80m",
            "exp_samples": firing,
        }
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    cases = [case(alert, change) for alert, change in {"": {}, **TROUBLES}.items()]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    done = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "cases.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
