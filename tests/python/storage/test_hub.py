"""hf:// against a Hub on loopback, which huggingface_hub's own client must accept too."""

import json
import time

import feedline
import pytest
from feedline import StorageError
from support._storage_probe import Storage
from support.hub import EXPIRED_TOKEN, SIGNATURE, TOKEN, Hub

ROOT = "hf://datasets/owner/set"
PATHS = ["data/a b.parquet", "data/deep/c+d.parquet", "data/é.parquet"]


@pytest.fixture
def hub(monkeypatch, shard):
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        files = {path: shard(100 * n) for n, path in enumerate(PATHS)}
        hub.first = hub.commit("owner/set", files | {"README.md": b"A set", ".gitattributes": b"*"})
        yield hub


def ids(batches):
    return [n for batch in batches for n in batch["id"].tolist()]


def load(uri=ROOT, **options):
    return feedline.load(uri, 10, fields=["id"], **options)


def test_the_real_client_sees_what_feedline_sees(hub, tmp_path):
    from huggingface_hub import HfApi, RepoFile, errors, get_hf_file_metadata, hf_hub_url

    api = HfApi(endpoint=hub.url, token=TOKEN)
    assert api.dataset_info("owner/set", revision="main", expand=["sha"]).sha == hub.first
    tree = api.list_repo_tree("owner/set", "data", recursive=True, repo_type="dataset")
    theirs = [(f"{ROOT}/{entry.path}", entry.size, hub.first) for entry in tree if isinstance(entry, RepoFile)]
    storage = Storage({})
    assert [(found.uri, found.size, found.etag) for found in storage.list(f"{ROOT}/data")] == theirs
    for path in (PATHS[1], "README.md"):
        url = hf_hub_url("owner/set", path, repo_type="dataset", endpoint=hub.url)
        [found] = storage.list(f"{ROOT}/{path}")
        facts = get_hf_file_metadata(url, token=TOKEN, endpoint=hub.url)
        assert (facts.size, facts.commit_hash) == (found.size, found.etag)
        with open(api.hf_hub_download("owner/set", path, repo_type="dataset", cache_dir=tmp_path), "rb") as file:
            assert file.read() == storage.open(found).read(0, found.size)
    with pytest.raises(errors.RepositoryNotFoundError):
        api.dataset_info("owner/none")
    with pytest.raises(errors.RevisionNotFoundError):
        api.dataset_info("owner/set", revision="none")
    hub.repos["owner/set"].gated = True
    with pytest.raises(errors.GatedRepoError):
        get_hf_file_metadata(url, token=TOKEN, endpoint=hub.url)


def test_names_globs_and_revisions(hub, shard):
    hub.commit("owner/set", {"x/0.parquet": shard(500)}, "refs/convert/parquet")
    hub.commit("owner/set", {"0.parquet": shard(700)}, "team/draft")
    for uri, first, count in [
        (ROOT, 0, 300),
        (f"{ROOT}/data/", 0, 300),
        (f"{ROOT}/*/deep/*.parquet", 100, 100),
        (f"{ROOT}/data/a*.parquet", 0, 100),
        (f"{ROOT}@{hub.first}/{PATHS[2]}", 200, 100),
        (f"{ROOT}@refs/convert/parquet/x", 500, 100),
        (f"{ROOT}@team%2Fdraft", 700, 100),
    ]:
        assert ids(load(uri)) == list(range(first, first + count)), uri


def test_an_epoch_resolves_a_file_twice_at_most_through_faults_and_an_expired_url(hub):
    hub.proxy.inject("429", "503", "reset", every=2, times=3)
    hub.files_proxy.inject("cut", "503", "stall", every=2, times=3)
    with load(shuffle=True, storage={"requestTimeoutSeconds": 1}) as loader:
        hub.expire_urls()
        assert sorted(ids(loader)) == list(range(300))
    assert [hub.resolves[path] for path in PATHS] == [2, 2, 2]
    assert hub.proxy.faults.total() == hub.files_proxy.faults.total() == 3


@pytest.mark.parametrize("is_mirror", [False, True])
@pytest.mark.parametrize("root", [ROOT, "{}/datasets/owner/set/resolve/main"])
def test_one_resolve_serves_every_range_of_a_file(hub, root, is_mirror):
    content = bytes(range(256)) * 4000
    hub.commit("owner/set", {"a.bin": content})
    hub.is_mirror = is_mirror
    storage = Storage({})
    file = storage.open(storage.list(root.format(hub.url) + "/a.bin")[0])
    assert [file.read(at, 100) for at in (7, 500_000, 0)] == [content[at : at + 100] for at in (7, 500_000, 0)]
    whole = [call for call in hub.server.calls if "/resolve/" in call.path and "Range" not in call.headers]
    assert len(whole) == 1
    assert is_mirror or hub.resolves["a.bin"] == 1


@pytest.mark.parametrize("value", ["1", "yes", "ON", "True"])
def test_the_token_is_kept_back_by_each_word_that_the_real_client_takes(hub, monkeypatch, value):
    hub.repos["owner/set"].private = True
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", value)
    with pytest.raises(StorageError, match="doesn't exist, or is private"):
        load()


@pytest.mark.parametrize("header", [{"RateLimit": '"api";r=0;t=1'}, {"Retry-After": "2"}])
def test_a_429_is_waited_out_even_past_the_deadline(hub, header):
    times = []
    hub.proxy.before = lambda _: times.append(time.monotonic())
    hub.proxy.fault_headers = header
    hub.proxy.inject("429", times=1)
    assert len(Storage({}, deadline=1).list(ROOT)) == 4
    assert times[1] - times[0] >= 2


@pytest.mark.parametrize("place", ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HOME", "HOME"])
def test_the_token_is_found_and_goes_only_to_the_hub(hub, monkeypatch, tmp_path, place):
    hub.repos["owner/set"].private = True
    path = tmp_path / (".cache/huggingface/token" if place == "HOME" else "token")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(TOKEN + "\n")
    monkeypatch.setenv(place, {"HF_TOKEN": TOKEN, "HF_TOKEN_PATH": str(path)}.get(place, str(tmp_path)))
    with load() as loader:
        assert len(ids(loader)) == 300
        shown = json.dumps([loader.state_dict(), loader.plan(), loader.stats()])
    assert TOKEN not in shown
    assert SIGNATURE not in shown
    assert {call.headers["Authorization"] for call in hub.files.calls} == {None}


@pytest.mark.parametrize("how", ["at open", "later"])
def test_a_run_keeps_its_commit_also_when_resumed(hub, shard, how):
    with load() as loader:
        hub.commit("owner/set", {PATHS[0]: shard(900)})
        assert ids([next(loader)]) == list(range(10))
        state = loader.state_dict()
    assert hub.first in json.dumps(state)
    with load(state=state) if how == "at open" else load() as resumed:
        if how == "later":
            resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert ids(resumed) == list(range(10, 300))
    assert ids(load()) == list(range(900, 1000))


@pytest.mark.parametrize(
    ("uri", "token", "message"),
    [
        ("hf://datasets/owner/none", "", "owner/none doesn't exist, or is private.*HF_TOKEN"),
        ("hf://datasets/owner/none", TOKEN, "owner/none doesn't exist, or is private.*a token that may read it"),
        ("hf://datasets/owner/gated", "", "is gated. Ask for access at http://.*/datasets/owner/gated, and then run"),
        ("hf://datasets/owner/gated", TOKEN, "is gated, and your token has no access"),
        (ROOT, EXPIRED_TOKEN, "token has expired"),
        (ROOT, "hf_revokedToken", "doesn't accept your token"),
        (f"{ROOT}@v9", "", 'has no revision "v9"'),
        (f"{ROOT}/nothing", "", "set/nothing doesn't exist"),
        ("hf://buckets/owner/set", "", "is a bucket, but feedline reads only repositories"),
        ("hf://datasets/owner", "", "names no repository. Write hf://datasets/OWNER/NAME"),
    ],
)
def test_each_refusal_has_its_own_message(hub, monkeypatch, shard, uri, token, message):
    hub.commit("owner/gated", {"a.parquet": shard(0)})
    hub.repos["owner/gated"].gated = True
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(StorageError, match=message) as caught:
        load(uri)
    assert "hf_" not in str(caught.value)
    assert hub.proxy.requests <= 5  # none was tried again


def test_a_manifest_of_the_hub_holds_the_commit(hub, cli, shard, tmp_path):
    assert "only reads from the Hub" in cli("index", ROOT, status=1).stderr
    cli("index", ROOT, "--output", tmp_path / "manifest.json")
    hub.commit("owner/set", {PATHS[0]: shard(900)})
    config = {"stages": [{"sources": [{"manifest": str(tmp_path / "manifest.json")}], "batchSize": 50}]}
    assert ids(feedline.Loader(config)) == list(range(300))
