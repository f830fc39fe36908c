"""A model cache that another program filled in part, against a stand-in for the hub."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import run, write

COMMIT = "c" * 40
SHARDS = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
SMALL = ["config.json", "generation_config.json", "tokenizer.json"]
FETCH = f"""from engine.hub import download
download("owner/model", {SMALL}); download("owner/model", ["model*.safetensors"])"""


class Hub(BaseHTTPRequestHandler):
    """Each file holds its own name."""

    def do_GET(self):
        files, name = self.server.files, self.path.rpartition("/")[2]
        self.server.requests += 1
        if "/tree/" in self.path:
            tree = [{"type": "file", "path": f, "size": len(f), "oid": COMMIT} for f in files]
            self.reply(200, json.dumps(tree))
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": file} for file in files]
            self.reply(200, json.dumps({"id": "owner/model", "sha": COMMIT, "siblings": siblings}))
        elif name in files:
            self.reply(200, name, {"ETag": hashlib.sha1(name.encode()).hexdigest()})
        else:
            self.reply(404, "", {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        usual = {"Content-Length": len(body), "X-Repo-Commit": COMMIT}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = SMALL + SHARDS, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def cached(cache, files):
    """As transformers leaves it, with a note that the weights are not in one piece."""
    model = cache / "models--owner--model"
    write(model / "refs/main", COMMIT)
    write(model / ".no_exist" / COMMIT / "model.safetensors", "")
    for name in files:
        write(model / "snapshots" / COMMIT / name, name)
    return model / "snapshots" / COMMIT


def fetch(hub, cache, offline=0):
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
    env |= {"HF_HOME": cache, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": offline}
    env |= {"HF_HUB_ETAG_TIMEOUT": 10**9, "HF_HUB_DOWNLOAD_TIMEOUT": 10**9}  # as good as none
    return run(sys.executable, "-c", FETCH, env=env)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("present", [SMALL[:1], SMALL, SMALL + SHARDS[::2], SMALL[::2] + SHARDS])
def test_what_is_lacking_is_fetched(hub, tmp_path, present):
    folder = cached(tmp_path, present)
    done = fetch(hub, tmp_path)
    assert done.returncode == 0, done.stderr
    assert sorted(path.read_text() for path in folder.iterdir()) == sorted(hub.files)


def test_a_whole_model_needs_no_hub_even_if_it_has_no_generation_config(hub, tmp_path):
    hub.files.remove("generation_config.json")
    cached(tmp_path, hub.files)
    assert fetch(hub, tmp_path, offline=1).returncode == fetch(hub, tmp_path).returncode == 0
    hub.requests = 0
    assert fetch(hub, tmp_path).returncode == 0 and hub.requests == 0


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("present", [SMALL[:1], SMALL, SMALL + SHARDS[:2]])
def test_offline_the_download_is_blamed_and_not_the_model(hub, tmp_path, present):
    cached(tmp_path, present)
    assert "it could not be downloaded" in fetch(hub, tmp_path, offline=1).stderr
