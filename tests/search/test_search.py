import json
import shutil
import subprocess
import sys
import warnings

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_core.tools import StructuredTool

from langchain_uimcp import Catalog, ConfigError, LocalEmbeddings, UIMCPWarning
from langchain_uimcp.search.local_embeddings import PINNED_REVISIONS, _model_files
from tests.support import DEMO, shared
from tests.support.model import Scripted, find, use
from tests.support.ways import Agent, demo_catalog


def described(name, description):
    return StructuredTool(name=name, description=description, args_schema={}, func=lambda: "")


class Counting(Embeddings):
    def __init__(self, size=16):
        self.inner, self.batches, self.down = DeterministicFakeEmbedding(size=size), [], False

    def embed_documents(self, texts):
        self.batches.append(texts)
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        if self.down:
            raise ConnectionError("quota exceeded")
        return self.inner.embed_query(text)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UIMCP_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("cancelling subscriptions", "cancelSubscription"),
        ("RESUME", "cv"),
        ("ｒéｓｕｍé", "cv"),
        ("天气", "weather"),
        ("メールを送る", "mail"),
        ("ПОГОДА", "pogoda"),
        ("github", "star"),
        ("list", "list"),
        ("Local/List", "list"),
    ],
)
def test_words_match_across_forms_and_scripts(query, expected):
    tools = {
        "cancelSubscription": "",
        "cv": "Write a résumé.",
        "weather": "查询今天的天气预报",
        "mail": "メール送信",
        "pogoda": "Погода сегодня",
        "star": "Star it on GitHub.",
        "list_lists": "List the lists in a list.",
        "list": "Enumerate.",
    }
    catalog = Catalog([described(*pair) for pair in tools.items()], embeddings=None)
    assert catalog.search(query)[0].id == f"local/{expected}"


async def test_hits_are_ordered_capped_and_real():
    catalog = demo_catalog()
    hits = await catalog.asearch("pull request", k=3)
    assert len(hits) == 3 and 1 > hits[0].score >= hits[1].score >= hits[2].score > 0
    assert catalog.search("xylophone") == catalog.search("") == catalog.search("pull", k=0) == []


def test_meaning_finds_what_words_miss(local_model):
    query = "reimburse the buyer"
    assert demo_catalog().search(query) == []
    assert demo_catalog(embeddings="auto").search(query)[0].id == "sites/billing_refund_payment"


def test_a_model_loads_from_a_folder(local_model, tmp_path):
    from huggingface_hub import hf_hub_download

    revision = PINNED_REVISIONS[local_model.model]
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(hf_hub_download(local_model.model, name, revision=revision, local_files_only=True), tmp_path)
    texts = ["a short one", "a long one " * 2000, ""]
    assert LocalEmbeddings(tmp_path).embed_documents(texts) == [local_model.embed_query(text) for text in texts]
    (tmp_path / "empty").mkdir()
    with pytest.raises(ConfigError, match=r"No tokenizer\.json and model\.onnx"):
        LocalEmbeddings(tmp_path / "empty").embed_query("a")


def test_the_default_model_is_the_pinned_revision_whatever_main_has_become(local_model, tmp_path, monkeypatch):
    from huggingface_hub import constants

    repository = tmp_path / "models--Xenova--all-MiniLM-L6-v2"
    pinned = PINNED_REVISIONS[local_model.model]
    for revision in (pinned, "later"):
        (repository / "snapshots" / revision).mkdir(parents=True)
        for name in ("tokenizer.json", "model.onnx"):
            (repository / "snapshots" / revision / name).touch()
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("later")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert {file.parent.name for file in _model_files(local_model.model, download=False)} == {pinned}


def test_vectors_are_computed_once_in_batches_and_kept_by_content(cache):
    first, second = Counting(), Counting()
    hits = demo_catalog(embeddings=first).search("merge")
    assert 1 < len(first.batches) <= 3
    catalog = demo_catalog(embeddings=second)
    assert catalog.search("merge") == hits and second.batches == []
    catalog.add(described("sow", "Sow seeds."))
    catalog.search("merge")
    assert len(second.batches) == 1 and all("sow" in text.lower() for text in second.batches[0])


def test_two_models_of_one_class_do_not_share_vectors(cache):
    other = Counting()
    other.embed_query = lambda text: other.inner.embed_query(text + "!")
    for embeddings in (Counting(), Counting(size=8), other):
        demo_catalog(embeddings=embeddings).search("merge")
        assert embeddings.batches


def test_a_corrupt_cache_is_rebuilt(cache):
    hits = demo_catalog(embeddings=Counting()).search("merge")
    (cache / "vectors-v1.sqlite").write_bytes(b"junk" * 999)
    assert demo_catalog(embeddings=Counting()).search("merge") == hits
    again = Counting()
    demo_catalog(embeddings=again).search("merge")
    assert again.batches == []


def test_an_unwritable_cache_costs_only_a_warning(cache, monkeypatch):
    hits = demo_catalog(embeddings=Counting()).search("merge")
    monkeypatch.setenv("UIMCP_CACHE_DIR", str(cache / "vectors-v1.sqlite" / "below-a-file"))
    with pytest.warns(UIMCPWarning, match="cannot be kept"):
        assert demo_catalog(embeddings=Counting()).search("merge") == hits


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_failing_embedder_warns_once_and_search_goes_on(way, from_the_start):
    embeddings = Counting()
    catalog = demo_catalog(embeddings=embeddings)
    if not from_the_start:
        catalog.search("warm up")
    embeddings.down = True
    model = Scripted(script=[find("refund a payment"), use("billing_refund_payment", payment_id="p", reason="fraud")])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert Agent(way, model, catalog).say("Hello")[-2].status == "success"
    assert ["quota exceeded" in str(each.message) for each in caught if each.category is UIMCPWarning] == [True]


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["onnxruntime", "mcp", "langchain_mcp_adapters"]))
from langchain_uimcp import Catalog, ConfigError, LocalEmbeddings
for _ in range(2):
    print(Catalog.from_file(sys.argv[1]).search("merge")[0].id)
for attempt in (LocalEmbeddings, lambda: Catalog.from_mcp({"mcpServers": {}})):
    try:
        attempt()
    except ConfigError as error:
        print(error)
"""


def test_without_the_extras_search_works_and_errors_name_them():
    command = [sys.executable, "-W", "always", "-c", WITHOUT_EXTRAS, DEMO / "catalog.json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.count("codehost/merge_pull_request") == 2 and result.stderr.count("by words alone") == 1
    assert "langchain-uimcp[local]" in result.stdout and "langchain-uimcp[mcp]" in result.stdout


@pytest.mark.parametrize(
    ("name", "fused", "lexical"),
    [("devtools", 0.91, 0.82), ("livemcp", 0.73, 0.62), ("metatool", 0.79, 0.60)],
)
def test_recall_holds(local_model, name, fused, lexical):
    queries = [json.loads(line) for line in shared(f"data/{name}/queries.jsonl").read_text().splitlines()]
    for embeddings, floor in ((local_model, fused), (None, lexical)):
        catalog = Catalog.from_file(shared(f"data/{name}/catalog.json"), embeddings=embeddings)
        found = [len({hit.id for hit in catalog.search(q["query"])} & set(q["gold"])) / len(q["gold"]) for q in queries]
        assert sum(found) / len(found) >= floor


@pytest.mark.parametrize("policy", ["directory", "lean", "paper"])
@pytest.mark.parametrize("name", ["update-room-booking", "updateRoomBooking"])
def test_a_name_spelled_as_words_is_loaded_however_it_ranks(policy, name):
    rivals = [described(f"room_booking_update_{n}", "Update a room booking. " * 3) for n in range(12)]
    catalog = Catalog([*rivals, described(name, "Change the properties of a reservation.")], embeddings=None)
    model = Scripted(script=[find("Update room booking")])
    result = Agent("bind_tools", model, catalog, policy=policy).say("Hello")[2]
    assert result.text.startswith(f"Loaded {name}")
