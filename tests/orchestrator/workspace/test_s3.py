"""A workspace in a bucket, on each real S3 server that is installed."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import s3fs

import dabench
from dabench.errors import InputError
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.housekeeping.bundle.merge import import_workspace
from dabench.orchestrator.housekeeping.deletion import Deletion
from dabench.orchestrator.workspace.claims import using
from dabench.orchestrator.workspace.storage import Folder, StorageError
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.lab import scores, stock_lab
from support.racing import assert_that_the_first_wins_whole


@pytest.fixture
def connect(monkeypatch, tmp_path):
    def to(variables):
        for name, value in (variables | {"DABENCH_CACHE": str(tmp_path / "cache")}).items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()  # an instance keeps the address that it first read

    yield to
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def uri(s3, connect, tmp_path):
    connect(s3.variables)
    return f"s3://bucket/{tmp_path.name}"


@pytest.mark.slow
@pytest.mark.ci
def test_files_are_written_listed_and_removed(uri):
    folder = Folder(uri)
    assert (folder.names(), folder.read("a/one"), folder.exists("a/one")) == ([], None, False)
    folder.write("a/one", b"old")
    folder.write("a/one", b"new")
    assert [folder.create("a/two", content) for content in (b"1st", b"2nd")] == [True, False]
    assert (folder.names(), folder.names("a")) == (["a"], ["one", "two"])
    assert list(folder.read_many(["a/one", "a/two", "a/six"])) == [b"new", b"1st", None]
    folder.remove("a/one")
    folder.remove("a/one")
    assert folder.names("a") == ["two"]


@pytest.mark.slow
@pytest.mark.ci
def test_of_many_workers_that_finish_one_trial_the_first_wins_whole(uri):
    assert_that_the_first_wins_whole(Workspace(uri))


@pytest.mark.slow
@pytest.mark.ci
def test_a_grid_runs_twice_in_a_bucket_and_ends_as_it_does_in_a_folder(uri, tmp_path):
    keys = {"steps": 4, "batch_size": 4, "eval_every": 2}
    grid = load_grid(None, ["dann"], ["quickstart"], assignments=keys)
    places = f"{uri}/runs", f"{uri}/runs", tmp_path / "runs"
    for place in places:
        finish_grid(grid, Workspace(place), f"{uri}/data")
    Folder(places[0]).write("grids/.DS_Store", b"")
    remote, local = (dabench.trials(workspace=place).iloc[0] for place in places[1:])
    assert remote.status == "done"
    assert (remote.weights_sha256, remote.last_score) == (local.weights_sha256, local.last_score)
    assert len(dabench.load_model(remote.trial_id, workspace=places[0]).classes) == 10


class MinIO(BaseHTTPRequestHandler):
    """Holds only `/bucket/taken`, and refuses every write without naming the condition."""

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(412, b"<Error><Code>PreconditionFailed</Code><Message>No</Message></Error>")

    def do_HEAD(self):
        self._answer(200 if self.path == "/bucket/taken" else 404)

    def do_GET(self):
        self._answer(200, b"<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")

    def _answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    protocol_version = "HTTP/1.1"


def test_a_refused_write_means_that_another_was_first_only_if_the_file_exists(connect):
    with ThreadingHTTPServer(("127.0.0.1", 0), MinIO) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        keys = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}
        connect(keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"})
        try:
            assert Folder("s3://bucket").create("taken", b"") is False
            with pytest.raises(StorageError, match="Cannot use s3://bucket"):
                Folder("s3://bucket").create("free", b"")
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.ci
def test_grids_are_imported_protected_and_deleted(uri, tmp_path, quickstart_data, monkeypatch):
    lab, bucket = Workspace(stock_lab(tmp_path, quickstart_data)), Workspace(uri)
    import_workspace(str(lab), [], bucket)
    Deletion(bucket, ["paper"], weights_only=True).carry_out()
    assert scores(bucket, "paper") == scores(lab, "paper")
    with using(bucket, "paper") as claim:
        claim.need(["paper"], [])
        monkeypatch.setattr(socket, "gethostname", lambda: "another machine")
        with pytest.raises(InputError, match="paper is running"):
            Deletion(bucket, ["paper"])
    Deletion(bucket, ["paper", "base"], unlisted=True).carry_out()
    # Files only, because SeaweedFS goes on listing a folder that has become empty.
    files = s3fs.S3FileSystem(use_listings_cache=False).find(uri)
    assert [f"s3://{file}" for file in files] == [f"{uri}/workspace.json"]
    assert bucket.grid_names() == []
