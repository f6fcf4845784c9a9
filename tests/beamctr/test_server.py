import base64
import concurrent.futures
import contextlib
import json
import re
import shutil
import signal
import socket
import time

import httpx
import numpy as np
import pytest
import tensorflow as tf

import beamctr
from tests import days, logs

JSON = {"Content-Type": "application/json"}


@contextlib.contextmanager
def serving(*flags, env=None):
    process = logs.start("-m", "beamctr", "serve", "--port", 0, *flags, env=env)
    try:
        address = re.search(r"(http://[^/]+)/", process.stdout.readline())
        assert address, process.stderr.read()
        with httpx.Client(base_url=address[1], timeout=60, trust_env=False) as client:
            client.process = process
            yield client
    finally:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def client(shop):
    limits = "--max_rows", 800, "--max_body_bytes", 500_000, "--max_queue", 40
    with serving("--run", shop.run, "--name", "shop", *limits) as client:
        yield client


def post(client, body, route="shop:predict", **options):
    return client.post(f"/v1/models/{route}", content=json.dumps(body), **options)


def close(scores):
    return pytest.approx(scores, rel=1e-6, abs=1e-6)


def opened(client, length, route="shop:predict"):
    """A connection that has sent a request's head, and none of its body."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), 60)
    head = (
        f"POST /v1/models/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    )
    connection.sendall(head.encode())
    return connection


def wait_until(condition):
    deadline = time.time() + 120
    while not condition():
        assert time.time() < deadline
        time.sleep(0.05)


def test_servings_own_requests_get_the_exports_scores(client, new):
    frame, expected = new
    tensors = logs.shop_request(frame)
    columns = {
        name: (
            np.char.decode(one.numpy().astype(bytes)) if one.dtype == tf.string else one.numpy()
        ).tolist()
        for name, one in tensors.items()
    }
    assert post(client, {"inputs": columns}).json() == {"outputs": close(expected)}
    columns["words"] = [[text] for text in frame["words"]]
    columns["city"] = [{"b64": base64.b64encode(text.encode()).decode()} for text in frame["city"]]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    body = {"signature_name": "serving_default", "instances": rows}
    found = post(client, body, "shop/versions/1:predict").json()
    assert found == {"predictions": close(expected)}
    assert post(client, {"instances": []}).json() == {"predictions": []}


def test_examples_status_metadata_and_the_servers_own_pages(client, shop):
    example = tf.train.Example()
    example.features.feature["item"].bytes_list.value.append(b"2")
    sent = [{"b64": base64.b64encode(example.SerializeToString()).decode()}]
    model = beamctr.load(shop.run)
    row = dict.fromkeys(model.schema.input_columns) | {"item": 2}
    found = post(client, {"signature_name": "examples", "instances": sent}).json()
    assert found == {"predictions": close(model.predict(row))}
    assert (
        post(client, {"signature_name": "examples", "inputs": [{"b64": "/w=="}]}).status_code == 400
    )
    (status,) = client.get("/v1/models/shop").json()["model_version_status"]
    assert (status["version"], status["state"]) == ("1", "AVAILABLE")
    signatures = client.get("/v1/models/shop/metadata").json()["metadata"]["signature_def"]
    inputs = signatures["signature_def"]["serving_default"]["inputs"]
    assert inputs["last_item"]["dtype"] == "DT_STRING"
    assert [one["size"] for one in inputs["position"]["tensor_shape"]["dim"]] == ["-1", "2"]
    for path in "/v1/models/other", "/v1/models/shop/versions/2/metadata":
        assert "Servable not found" in client.get(path).json()["error"]
    assert "/v1/models/{name}:rank" in client.get("/openapi.json").json()["paths"]
    assert "openapi.json" in client.get("/docs").text
    assert client.get("/health").json() == {"status": "ok", "version": 1, "stale": False}
    assert (
        'beamctr_request_seconds_count{route="status",status="404"} 1'
        in client.get("/metrics").text
    )


def test_rank_is_the_predictors(client, shop, new):
    context, candidates = new[0].iloc[0].to_dict(), new[0][["item", "price", "tags", "tag_weights"]]
    best = beamctr.load(shop.run).rank(context, candidates, 5)
    for form in "list", "records":
        body = {"context": context, "candidates": candidates.to_dict(form), "top_k": 5}
        found = post(client, body, "shop:rank").json()
        assert found == {"order": best.order.tolist(), "probabilities": close(best.probabilities)}


def test_a_bad_cell_fails_no_other_request_in_its_batch(client, new):
    frame, expected = new
    rows = (
        frame[:120]
        .assign(price=frame["price"].mask(frame.index % 7 == 3, "cheap"))
        .to_dict("records")
    )

    def batches():
        text = client.get("/metrics").text
        return np.array(
            [float(re.search(f"batch_rows_{key} (.*)", text)[1]) for key in ("count", "sum")]
        )

    before = batches()
    with concurrent.futures.ThreadPoolExecutor(30) as pool:
        answers = list(pool.map(lambda row: post(client, {"instances": [row]}), rows))
    for row, answer, score in zip(rows, answers, expected, strict=False):
        if row["price"] == "cheap":
            assert (answer.status_code, "column price: 'cheap'" in answer.text) == (400, True)
        else:
            assert answer.json()["predictions"] == close([score])
    count, scored = batches() - before
    assert count < scored


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("predict", "{", 400, "not JSON"),
        ("predict", "[" * 100_000, 400, "recursion limit"),
        ("predict", "[]", 400, "must be a JSON object"),
        ("predict", "{}", 400, "either `instances`"),
        ("predict", '{"instances": [1]}', 400, "must be an object"),
        ("predict", '{"instances": [{}]}', 400, "no column 'user'"),
        ("predict", '{"inputs": {"user": "u7"}}', 400, "a list for the column 'user'"),
        ("predict", '{"inputs": {"user": [1], "item": []}}', 400, "differ in length"),
        ("predict", '{"inputs": {"user": [{"b64": 5}]}}', 400, "not base64"),
        ("predict", '{"inputs": {}, "signature_name": "x"}', 400, "not found in signature def"),
        ("predict", json.dumps({"instances": [{}] * 801}), 413, "--max_rows"),
        ("predict", iter([b" " * 300_000] * 2), 413, "--max_body_bytes"),
        ("rank", '{"candidates": [{"item": 1}], "top_k": "2"}', 400, "top_k"),
        ("rank", '{"candidates": [{"item": 1}], "weights": {"sale": 1}}', 400, "unknown label"),
        ("rank", '{"candidates": [{"itme": 1}]}', 400, "none of the model's columns"),
        (
            "rank",
            json.dumps({"context": {"user": "u" * 1000}, "candidates": {"item": [1] * 800}}),
            413,
            "context",
        ),
        ("observe", "{}", 403, "--observe"),
    ],
    ids=lambda value: str(value)[:24] if isinstance(value, str | int) else "chunks",
)
def test_a_mistake_gets_its_cause(client, route, body, status, message):
    answer = client.post(f"/v1/models/shop:{route}", content=body)
    assert answer.status_code == status
    assert message in answer.json()["error"]


def test_a_large_body_a_full_queue_and_a_foreign_host_are_refused_at_once(client):
    with opened(client, 10**9) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    with contextlib.ExitStack() as waiting:
        for _ in range(40):
            waiting.enter_context(opened(client, 10))
        wait_until(lambda: "beamctr_waiting_requests 40" in client.get("/metrics").text)
        assert post(client, {"instances": []}).status_code == 503
    wait_until(lambda: post(client, {"instances": []}).status_code == 200)
    assert client.get("/v1/models/shop", headers={"Host": "shop.example"}).status_code == 403


def test_it_does_not_start_beyond_loopback_without_a_token(shop):
    flags = "--run", shop.run, "--host", "0.0.0.0"
    done = logs.run("-m", "beamctr", "serve", *flags, env={"BEAMCTR_TOKEN": " "})
    assert (done.returncode, "set BEAMCTR_TOKEN" in done.stderr) == (2, True)


def test_swaps_fail_no_request_a_damaged_version_is_kept_out_and_sigterm_drains(place):
    store, rows = place / "store", days.rows(1, 20)
    body, answers = {"inputs": rows.to_dict("list")}, []
    expected = {n: beamctr.load(store / f"versions/{n}").predict(rows).tolist() for n in (1, 2)}
    with serving("--store", store, "--poll_seconds", 0.1) as client:

        def load():
            while not answers or answers[-1].headers.get("Model-Version") == "2":
                answers.append(post(client, body, "model:predict"))

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            clients = [pool.submit(load) for _ in range(4)]
            wait_until(lambda: answers)
            beamctr.rollback(store)
            assert [one.result(120) for one in clients] == [None] * 4
        for answer in answers:
            model = {"2": 2, "3": 1}[answer.headers["Model-Version"]]
            assert answer.json()["outputs"] == close(expected[model])

        damaged = shutil.copytree(store / "versions/2", place / "damaged")
        (damaged / "assets/vocabulary").write_text("")
        damaged.rename(store / "versions/4")
        wait_until(lambda: client.get("/health").json()["stale"])
        assert post(client, body, "model:predict").json()["outputs"] == close(expected[1])

        text = json.dumps(body).encode()
        with opened(client, len(text), "model:predict") as connection:
            wait_until(lambda: "beamctr_waiting_requests 1" in client.get("/metrics").text)
            client.process.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            connection.sendall(text)
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert client.process.wait(60) == 0
        assert "Keeping version 3" in client.process.stderr.read()


def test_a_restart_passes_over_a_damaged_version_and_a_sequence_may_come_with_its_ages(
    sequences, tmp_path
):
    beamctr.train(sequences / "data", tmp_path, epochs=1, hidden=[8])
    (shutil.copytree(tmp_path / "export/1", tmp_path / "export/2") / "assets/vocabulary").unlink()
    row = {"item": "1", "shop": "1", "recent": ["2", "1"], "recent_shops": ["2", "1"]}
    logged = row | {"time": 1_700_009_000, "seen": [1_700_000_000, 1_700_008_900]}
    expected = {"predictions": close(beamctr.load(tmp_path).predict(logged))}
    with serving("--run", tmp_path / "export") as client:
        assert client.get("/health").json() == {"status": "ok", "version": 1, "stale": True}
        for sent in logged, row | {"recent_age": [9000, 100]}:
            assert post(client, {"instances": [sent]}, "model:predict").json() == expected


def test_observe_needs_the_token_shuns_web_pages_and_outlasts_a_swap(tmp_path):
    schema = """
        labels: {click: clicked, when: {column: ad, kind: number}}
        time: time
        freshness: live
        features: [categorical: site, counts: site]
    """
    schema = logs.save(tmp_path, schema, "schema.yaml")
    model = beamctr.fit(days.rows(0), schema=schema, output=tmp_path / "run", epochs=1, hidden=[8])
    events, asked = days.rows(1, 300).assign(clicked=1), days.rows(2, 5)
    unobserved = model.predict(asked)
    model.observe(events)
    expected = {"predictions": [close(row) for row in model.predict(asked).to_dict("records")]}
    assert not unobserved.equals(model.predict(asked))
    flags = "--run", tmp_path / "run/export", "--observe", "--poll_seconds", 0.1
    with serving(*flags, env={"BEAMCTR_TOKEN": "secret"}) as client:

        def observe(**headers):
            body = {"instances": events.to_dict("records")}
            return post(client, body, "model:observe", headers=headers).status_code

        assert [observe(**JSON), observe(**JSON, Authorization="Bearer secre")] == [401, 401]
        assert [client.get(path).status_code for path in ("/health", "/metrics")] == [200, 401]
        client.headers["Authorization"] = "Bearer secret"
        assert [observe(), observe(**JSON, Origin="null"), observe(**JSON)] == [415, 403, 200]
        body = {"instances": asked[["site", "time"]].to_dict("records")}
        assert post(client, body, "model:predict").json() == expected
        shutil.copytree(tmp_path / "run/export/1", tmp_path / "next").rename(
            tmp_path / "run/export/2"
        )
        wait_until(lambda: client.get("/health").json()["version"] == 2)
        assert post(client, body, "model:predict").json() == expected
        counts = {"site": ["1"], "site_count_all": [3], "site_rate_all": [0.5]}
        bare = model.signatures["serving_default"](
            **{
                n: tf.constant(v, tf.string if n == "site" else tf.float32)
                for n, v in counts.items()
            }
        )
        found = post(client, {"inputs": counts}, "model:predict").json()["outputs"]
        assert found == {name: pytest.approx(one.numpy(), rel=1e-5) for name, one in bare.items()}
