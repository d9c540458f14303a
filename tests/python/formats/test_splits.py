"""`split` without a manifest: the Hugging Face Hub's conventions, on folders and in a store."""

import json
from contextlib import nullcontext

import feedline
import pytest
from format_tools import read, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make(folder, names, card=None):
    """Each file has one row, which holds its name."""
    for name in names:
        write(folder / f"{name}.parquet", {"name": [name]})
    if card is not None:
        (folder / "README.md").write_bytes(card.encode())
    return folder


def names(files, **options):
    return read(files, **options)["name"]


LAYOUTS = {
    "files": {"train": ["my_train_file", "train1"], "validation": ["data/dev"], "test": ["a.eval.b", "my test"]},
    "folders": {"train": ["en/training/0", "train_set/x/0"], "validation": ["my-val/0"], "test": ["testing2/0"]},
    "a folder outranks a file": {"train": ["train/test"], "test": ["test/train"]},
    "sharded": {
        "train_sft": ["data/train_sft-00000-of-00002", "data/train_sft-00001-of-00002-9f2c"],
        "train_gen": ["data/train_gen-00000-of-00001"],
        "dev": ["data/dev-00000-of-00001"],
    },
    "sharded outside data": {"train": ["en/c4-train.00000-of-00001"], "test": ["en/test-00000-of-00001"]},
    "no keyword": {"train": ["Test", "contest", "developers/0", "part-00000-of-00001", "testfile"]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_names_give_the_splits(tmp_path, layout):
    splits = LAYOUTS[layout]
    folder = make(tmp_path / "test_run", [name for files in splits.values() for name in files])
    for split, files in splits.items():
        assert names(folder, split=split) == files
        assert names(f"{folder}/**/*.parquet", split=split) == files
    with pytest.raises(feedline.ConfigError, match=f'no split "other" in .*one of: {", ".join(sorted(splits))}.$'):
        feedline.load(folder, split="other")


def test_a_keyword_stands_for_its_synonyms_and_a_typo_gets_a_hint(tmp_path):
    make(tmp_path, ["data/train-00000-of-00001", "data/valid-00000-of-00001"])
    for word in ("validation", "valid", "val", "dev"):
        assert names(tmp_path, split=word) == ["data/valid-00000-of-00001"]
    with pytest.raises(feedline.ConfigError, match='Did you mean "train"'):
        feedline.load(tmp_path, split="trian")


def test_the_data_folder_has_the_splits_of_its_dataset(tmp_path):
    make(tmp_path, [name for files in LAYOUTS["sharded"].values() for name in files])
    assert names(tmp_path / "data", split="train_gen") == ["data/train_gen-00000-of-00001"]
    make(tmp_path, ["other/data/part-00000-of-00001"])
    assert names(tmp_path / "other/data", split="train") == ["other/data/part-00000-of-00001"]


def test_lists_of_files_and_folders_are_split_too(tmp_path):
    make(tmp_path, ["a/test_set/x/0", "a/train_set/x/0", "b/test", "b/train", "c/test/0"])
    assert names(sorted(tmp_path.glob("a/**/*.parquet")), split="train") == ["a/train_set/x/0"]
    assert names([tmp_path / "a/test_set", tmp_path / "a/train_set"], split="train") == ["a/train_set/x/0"]
    assert names([tmp_path / "b", tmp_path / "a"], split="test") == ["b/test", "a/test_set/x/0"]
    for alone in ("b/test.parquet", "c/test"):
        assert len(names(tmp_path / alone, split="test")) == 1
        with pytest.raises(feedline.ConfigError, match=r"one of: test\.$"):
            feedline.load(tmp_path / alone, split="train")
    with pytest.warns(UserWarning, match=r'no split "train" in .*/c/, so nothing is read'):
        assert names([tmp_path / "b", tmp_path / "c"], split="train") == ["b/train"]


def test_a_file_in_no_split_or_in_two_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match=r"1 of the files .* left out.*extra.parquet"):
        assert names(make(tmp_path / "a", ["extra", "train"]), split="train") == ["train"]
    with pytest.warns(UserWarning, match=r"another split too.*train_eval.parquet"):
        assert names(make(tmp_path / "b", ["train", "train_eval"]), split="train") == ["train", "train_eval"]


def test_without_a_split_every_file_is_read_with_a_warning(tmp_path):
    make(tmp_path, ["test", "train"])
    with pytest.warns(UserWarning, match="holds the splits test, train, and all of them are read"):
        assert names(tmp_path) == ["test", "train"]
    assert names(sorted(tmp_path.iterdir())) == ["test", "train"]
    assert names(tmp_path / "tr*") == ["train"]


FILES = ["de/test", "de/train", "extra/a", "main/deep/er/c", "main/holdout", "main/part-0", "main/part-1"]
CARD = """---
license: mit  # a comment
dataset_info:
  features: &features
  - {name: name, dtype: string}
  again: *features
configs:
- config_name: main
  default: true
  features: *features
  data_files:
  - split: train
    path:
    - "./main/part-*"
    - main/**/c.parquet
  - {split: 2024, path: main/holdout.parquet}
- config_name: flat
  data_files: "*/?.parquet"
- config_name: de
  data_dir: de
---
# About

---
configs: no
"""


@pytest.mark.parametrize("card", [CARD, "\ufeff" + CARD.replace("\n", "\r\n"), "\n" + CARD.replace("---", "--- ")])
def test_the_readme_outranks_the_names(tmp_path, card):
    make(tmp_path, FILES, card)
    assert names(tmp_path, split="train") == names(tmp_path, subset="main") == [FILES[3], *FILES[5:]]
    assert names(tmp_path, split="2024") == ["main/holdout"]
    assert names(tmp_path, subset="flat") == ["extra/a"]
    assert names(tmp_path, subset="de", split="test") == ["de/test"]
    with pytest.raises(feedline.ConfigError, match=r'no split "test" in .*README.md.* one of: 2024, train\.$'):
        feedline.load(tmp_path, split="test")
    with pytest.raises(feedline.ConfigError, match=r'no subset "mian". Did you mean "main"\? .* main, flat, de\.$'):
        feedline.load(tmp_path, subset="mian")


def test_splits_that_only_the_readme_names_are_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="all of them are read") as caught:
        assert names(make(tmp_path, FILES[2:], CARD)) == FILES[2:]
    assert "holds the subsets main, flat, de" in str(caught[0].message)
    assert "holds the splits 2024, train" in str(caught[1].message)


def test_a_subset_given_as_load_datasets_name_is_not_taken_for_a_label(tmp_path):
    make(tmp_path, FILES, CARD)
    with pytest.raises(feedline.ConfigError, match=r'To read the subset "de" of .*, set "subset" to it'):
        feedline.load(tmp_path, name="de", split="train")
    assert names(tmp_path, name="de", subset="de", split="train") == ["de/train"]
    assert names(tmp_path, name="main", split="2024") == ["main/holdout"]


def test_a_folder_that_lacks_some_numbered_shards_is_warned_of(tmp_path):
    files = ["data/test-00000-of-00001", "data/train-00000-of-00003", "data/train-00002-of-00003"]
    make(tmp_path, files)
    with pytest.warns(UserWarning, match="train-00000-of-00003.parquet is named as one of 3 shards, but only 2 are"):
        assert names(tmp_path, split="train") == files[1:]
    assert names(tmp_path, split="test") == files[:1]
    assert names(tmp_path / "data/train-00002*") == files[2:]


def test_braces_name_a_range_of_shards_unless_a_file_has_them_in_its_name(tmp_path):
    make(tmp_path, ["a-08", "a-09", "a-10", "a-11", "b-9", "b-10", "c-{1..2}"])
    assert names(tmp_path / "a-{09..11}.parquet") == ["a-09", "a-10", "a-11"]
    assert names(tmp_path / "b-{9..10}.*") == ["b-9", "b-10"]
    assert names(tmp_path / "{b,a}-{10..10}.parquet") == ["b-10", "a-10"]
    assert names(tmp_path / "c-{1..2}.parquet") == ["c-{1..2}"]
    with pytest.raises(feedline.StorageError, match=r"a-12\.parquet doesn't exist"):
        names(tmp_path / "a-{09..12}.parquet")
    with pytest.raises(feedline.StorageError, match="more than 1000000 names"):
        names(tmp_path / "a-{0..1000}{0..18446744073709551615}.parquet")


@pytest.mark.parametrize("card", ["", "# Title\n", "---\n---\n", "---\nconfigs:\n---", "---\nconfigs: [en, de]\n---"])
def test_a_readme_without_files_leaves_it_to_the_names(tmp_path, card):
    assert names(make(tmp_path, ["test", "train"], card), split="test") == ["test"]
    with pytest.raises(feedline.ConfigError, match='Leave "subset" out'):
        feedline.load(tmp_path, subset="en")


BAD_CARDS = {
    "line 3: its YAML header can't be read": "license: mit\n\tconfigs: []",
    "nested more than 32 deep": "tags: " + "[" * 100_000,
    "longer than the limit of 4.0 MiB": "# " + "x" * (4 << 20),
    "an alias can't name": "a: &a x\nconfigs: [{config_name: a, data_files: *a}]",
    '"data_files" is there twice': "configs: [{config_name: a, data_files: x, data_files: y}]",
    r"configs\[0\].config_name": "configs: [{data_files: x}]",
    r"data_files\[0\].path": "configs: [{config_name: a, data_files: [{split: train}]}]",
    "no single default. .* a, b": "configs: [{config_name: a}, {config_name: b}]",
    '"gone.parquet" .* no data file': "configs: [{config_name: a, data_files: [0.parquet, gone.parquet]}]",
    '"../0.parquet" .* no data file': "configs: [{config_name: a, data_files: ../0.parquet}]",
    '"gone/" .* no data file': "configs: [{config_name: a, data_dir: gone}]",
}


@pytest.mark.parametrize("message", BAD_CARDS)
def test_a_bad_readme_is_named_and_matters_only_with_a_split(tmp_path, message):
    make(tmp_path, ["0", "1"], f"---\n{BAD_CARDS[message]}\n---\n")
    with pytest.raises(feedline.ConfigError, match=f"README.md.*{message}"):
        feedline.load(tmp_path, split="train")
    with pytest.warns(UserWarning, match="holds the subsets a, b") if "default" in message else nullcontext():
        assert names(tmp_path) == ["0", "1"]


def test_a_store_is_split_as_a_folder_is_and_other_splits_are_not_touched(tmp_path, s3, s3_proxy):
    uri = s3.upload(make(tmp_path, FILES, CARD), "splits/test")
    storage = s3.settings(s3_proxy)
    assert names(uri, split="2024", storage=storage) == ["main/holdout"]
    assert not any("part-" in request.path for request in s3_proxy.log)
    assert names(f"{uri}/de/", split="train", storage=storage) == ["de/train"]
    assert names(f"{uri}/de/*.parquet", split="test", storage=storage) == ["de/test"]


def test_two_splits_of_a_folder_are_two_sources(tmp_path):
    make(tmp_path, ["test", "train"])
    stages = [{"sources": [{"files": str(tmp_path), "split": split}], "batchSize": 1} for split in ("train", "test")]
    assert len(feedline.plan({"stages": stages})["sources"]) == 2


def test_the_commands_take_a_split(cli, tmp_path):
    make(tmp_path / "data", ["test", "train-0", "train-1"])
    for command in ("inspect", "stream"):
        assert json.loads(cli(command, tmp_path / "data", "--split", "train", "--json").stdout)["rows"] == 2
    config = {"stages": [{"sources": [{"files": "data", "split": "test"}], "batchSize": 1}]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    cli("index", tmp_path / "config.json", "--output", tmp_path / "m.json")
    assert names(None, manifest=tmp_path / "m.json", split="test") == ["test"]
