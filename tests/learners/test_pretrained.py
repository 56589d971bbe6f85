"""`kind: huggingface` with `model`: pretrained models, as they are, with examples or fine-tuned."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import fslm
from fslm import FslmError
from fslm.engine.scheduling.resources import ExecutionSite
from fslm.formats import checkpoint
from fslm.learners.huggingface import folders, hub, vocabulary
from fslm.study.config import Study
from fslm.study.plan import Plan
from fslm.study.sharing.user_files import collect_user_files
from fslm.study.stages import STAGES
from tests.studies import fslm_command, make_here, reported
from tests.support import ROOT

pytestmark = pytest.mark.slow  # Importing transformers takes seconds.

# "Ġ" is a space and "Ċ" a newline. The words without a space are decoys.
WORDS = ["<unk>", "a", "b", "Ġb", "Ċ", "Ġ1", "Ġa", "<s>", "Ġ0", "Ġx", "Ġy", "Ġc", "Ġ#", "Ġ"]
BOS = WORDS.index("<s>")
STRINGS = fslm.Strings.of(["abba", "", "c", "bcacab", "ab", "cc", "abcab", "b"], "abc").cut_at(6)
ATTENTION = {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 16}
CONFIGS = {
    "gpt2": {"n_head": 2, "n_positions": 64},
    # It caps its logits after the output layer, and its window is shorter than the examples.
    "gemma2": {**ATTENTION, "head_dim": 8, "sliding_window": 4, "final_logit_softcapping": 1.0},
    "mamba": {"state_size": 4},  # It has no keys and values.
}


def save_model(folder, model_type="gpt2", seed=0, **options):
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "vocab_size": len(WORDS)}
    ids = {"bos_token_id": BOS, "eos_token_id": BOS}
    config = AutoConfig.for_model(model_type, **sizes, **ids, **CONFIGS.get(model_type, ATTENTION))
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # A new model would all but ignore its context.
        parameter.data += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder, **options)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def forget_loaded_model():
    from fslm.learners.huggingface import pretrained

    pretrained.load.cache_clear()
    pretrained._read_shared_prefix.cache_clear()


@pytest.fixture(autouse=True)
def own_notes(tmp_path, monkeypatch):
    """Keep the notes of folders out of the user's cache, and start each test with no model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    notes = partial(huggingface_hub.cached_assets_path, assets_dir=tmp_path / "assets")
    monkeypatch.setattr(folders, "cached_assets_path", notes)
    forget_loaded_model()


@pytest.fixture
def folder(tmp_path):
    return save_model(tmp_path / "tiny")


def learner(model, **settings):
    return fslm.learner("huggingface", model=model, **{"epochs": 0, **settings})


def study(model, changes=None, **settings):
    return {
        "languages": ["parity"],
        "data": {"strings": 16, "test_strings": 8, "max_length": 10},
        "learners": {
            "lm": {"kind": "huggingface", "model": str(model), "epochs": 0, **settings},
            "ngram": {},
        },
        "evaluation": {"strings": 20},
        **(changes or {}),
    }


def made(values):
    """Make a study, and return the learner and the stage of each file that was missing."""
    return sorted((task.learner, task.stage) for task in make_here(Plan(Study(values))))


LM_FILES = [("lm", "evaluate"), ("lm", "measure"), ("lm", "train")]


def plain_loop(model, tokenizer, examples, strings, names=None):
    """Score each string after the examples, as text and alone, with the whole vocabulary."""

    def line(string):
        return "".join(f" {(names or {}).get(symbol, symbol)}" for symbol in string)

    allowed = [
        tokenizer.encode(text).ids[0] for text in [*(line([s]) for s in strings.alphabet), "\n"]
    ]
    # Each line is tokenised alone, or an empty example's newline would join the one before it.
    context = [token for one in examples for token in tokenizer.encode(f"{line(one)}\n").ids]
    rows = []
    for string, cut in zip(strings, strings.cut, strict=True):
        ids = [model.config.bos_token_id, *context, *tokenizer.encode(line(string)).ids]
        with torch.no_grad():
            own = model(torch.tensor([ids])).logits[0, -len(string) - 1 :].double().softmax(-1)
        rows.append(own[: -1 if cut else None, allowed])
    inside = torch.cat(rows).numpy()
    return np.log(inside / inside.sum(1, keepdims=True)), 1 - inside.sum(1)


def open_plainly(folder):
    from transformers import AutoModelForCausalLM

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return AutoModelForCausalLM.from_pretrained(folder).eval(), tokenizer


@pytest.mark.parametrize("model_type", CONFIGS)
def test_scores_are_those_of_a_plain_loop(tmp_path, monkeypatch, model_type):
    # A batch then holds only two or three strings.
    monkeypatch.setattr("fslm.learners.huggingface.pretrained._TOKENS_WITH_CONTEXT", 60)
    folder = save_model(tmp_path / "model", model_type, max_shard_size="5KB")
    tables = []
    for examples in (0, 5):
        fitted = learner(folder, examples=examples, tokens={"c": "x"}).fit(STRINGS)
        first = list(STRINGS)[:examples]
        table, outside = plain_loop(*open_plainly(folder), first, STRINGS, {"c": "x"})
        assert fitted.weights().keys() == {"token_ids", "context"}
        for model in (fitted, checkpoint.decode(checkpoint.encode(fitted))):
            np.testing.assert_allclose(model.next_log_probs(STRINGS), table, atol=1e-4)
            np.testing.assert_allclose(model.outside_mass(STRINGS), outside, atol=1e-4)
        tables.append(table)
    assert abs(tables[0] - tables[1]).max() > 0.1


def test_distilgpt2_scores_as_in_a_plain_loop():
    from transformers import AutoModelForCausalLM

    name = "distilbert/distilgpt2"
    try:
        learner(name).source.folder()
    except FslmError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    plain = AutoModelForCausalLM.from_pretrained(name).eval(), Tokenizer.from_pretrained(name)
    some = STRINGS.take(np.arange(3))
    for examples in (0, 4):
        model = learner(name, examples=examples).fit(STRINGS)
        table, outside = plain_loop(*plain, list(STRINGS)[:examples], some)
        np.testing.assert_allclose(model.next_log_probs(some), table, atol=2e-4)
        np.testing.assert_allclose(model.outside_mass(some), outside, atol=1e-4)
        assert len(checkpoint.encode(model)) < 10_000


def test_fine_tuning_takes_the_steps_of_a_plain_loop_and_leaves_the_source_alone(folder):
    edit_config(folder, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    before = learner(folder).fit(STRINGS)
    scores_before = before.next_log_probs(STRINGS)
    adam = {"learning_rate": 0.01, "epsilon": 0.01}
    tuned = learner(folder, epochs=3, examples=2, **adam).fit(STRINGS, validation=STRINGS)

    plain, tokenizer = open_plainly(folder)
    allowed = [WORDS.index(word) for word in ("Ġa", "Ġb", "Ġc", "Ċ")]
    optimiser = torch.optim.Adam(plain.parameters(), lr=0.01, eps=0.01)
    for _ in range(3):
        logits = []
        for string, count in zip(STRINGS, STRINGS.token_counts, strict=True):
            ids = [BOS, *(WORDS.index(f"Ġ{symbol}") for symbol in string)]
            logits.append(plain(torch.tensor([ids])).logits[0, :count, allowed])
        optimiser.zero_grad()
        targets = torch.tensor(STRINGS.targets.tolist())
        torch.nn.functional.cross_entropy(torch.cat(logits), targets).backward()
        optimiser.step()
    table, _ = plain_loop(plain, tokenizer, list(STRINGS)[:2], STRINGS)
    for model in (tuned, checkpoint.decode(checkpoint.encode(tuned))):
        np.testing.assert_allclose(model.next_log_probs(STRINGS), table, atol=1e-4)
    # Each validation step read the examples with the weights of that step.
    loss = -table[np.arange(len(table)), STRINGS.targets].mean()
    assert tuned.facts["validation_loss"] == pytest.approx(loss, abs=1e-4)
    assert sum(array.size for array in tuned.weights().values()) < plain.num_parameters() + 20
    assert np.array_equal(before.next_log_probs(STRINGS), scores_before)


def test_a_probe_reads_the_states_after_the_examples_and_its_control_is_new(folder):
    model = learner(folder, examples=2).fit(STRINGS)
    plain, _ = open_plainly(folder)
    words = ["<s>", "Ġa", "Ġb", "Ġb", "Ġa", "Ċ", "Ċ", "Ġc", "Ġa"]
    ids = torch.tensor([list(map(WORDS.index, words))])
    expected = plain(ids, output_hidden_states=True).hidden_states[1:]
    for found, layer in zip(model.hidden_states(["ca"]), expected, strict=True):
        np.testing.assert_allclose(found, layer[0, -3:].detach(), atol=1e-4)
    control = model.untrained(seed=1).network
    assert torch.equal(control.context, model.network.context)
    assert control.model.get_input_embeddings().weight.std() < 0.03  # The source's is 0.3.
    assert model.network.model.get_input_embeddings().weight.std() > 0.2


def test_a_job_loads_the_weights_once_and_reads_the_examples_once(folder, monkeypatch):
    from transformers import AutoModelForCausalLM

    from fslm.learners.huggingface import pretrained

    calls = []

    def counted(name, function):
        return lambda *given, **options: calls.append(name) or function(*given, **options)

    load = counted("load", AutoModelForCausalLM.from_pretrained)
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", load)
    monkeypatch.setattr(pretrained, "_read_prefix", counted("read", pretrained._read_prefix))
    evaluation = {"strings": 20, "lengths": [[12, 14]]}
    values = study(folder, {"evaluation": evaluation}, examples=[0, 3])
    assert len(made(values)) > 10
    assert calls == ["load", "read"]


def test_it_takes_every_measure_and_a_row_has_the_scores_of_a_plain_loop(folder):
    evaluation = {"strings": 60, "lengths": [[12, 14]], "probe": True, "steps": [0]}
    evaluation["sets"] = {"zeros": {"containing": "0 0"}}
    data = {"strings": 12, "test_strings": 8, "max_length": 10}
    _, results, page, _ = reported(
        study(folder, {"evaluation": evaluation, "data": data}, examples="all")
    )
    rows = results.results.set_index("learner", drop=False)
    row = rows.loc["lm"]
    train, test, _ = results.strings(row)
    assert row["dataset_path"] == rows.loc["ngram", "dataset_path"]
    table, outside = plain_loop(*open_plainly(folder), list(train), test)
    cost = -table[np.arange(len(table)), test.targets].sum() / len(test)
    assert row["test_cross_entropy"] == pytest.approx(cost, rel=1e-4)
    assert row["outside_mass"] == pytest.approx(outside.mean(), abs=1e-4)
    assert np.isnan(rows.loc["ngram", "outside_mass"])
    assert "Outside mass" in page
    assert row[["probe_score", "probe_control", "parameters"]].notna().all()
    for name in ("lengths", "sets", "dynamics"):
        assert results[name].query("learner == 'lm'")["kl"].notna().any()


def test_it_takes_answers_and_is_left_out_of_other_objectives(folder, caplog):
    data = {"objective": ["answer", "recognition"], "strings": 12, "test_strings": 8}
    values = study(folder, {"data": {**data, "lengths": "1-7"}}, examples=2)
    values["data"]["max_length"] = 20
    values["languages"] = ["marked_copy"]
    plan = Plan(Study(values))
    make_here(plan)
    assert "cannot be trained on the objective recognition" in caplog.text
    [cell] = [cell for cell in plan.cells if cell.learner == "lm"]
    assert cell.objective == "answer"
    assert {"accuracy", "outside_mass"} <= cell.measures.keys()


def test_only_a_folders_content_decides_its_files(folder, tmp_path):
    assert set(LM_FILES) < set(made(study(folder)))
    [stored] = [one for one in Plan(Study(study(folder))).cells if one.learner == "lm"]
    path = f"results/store/checkpoints/{stored.model}.safetensors"
    assert made(study(folder, examples=1)) == LM_FILES
    assert made(study(folder, tokens={0: "x"})) == LM_FILES
    moved = folder.rename(tmp_path / "moved")
    (moved / "README.md").write_text("This file decides no score.")
    assert made(study(moved)) == []
    assert np.isfinite(fslm.load(path).log_probs(["11"])).all()

    exported, _ = collect_user_files(Plan(Study(study(moved))))
    save_model(moved, seed=1)
    assert made(study(moved)) == LM_FILES
    edit_config(moved, layer_norm_epsilon=0.1)
    assert made(study(moved)) == LM_FILES
    # No folder has the first weights now. Their study still plans, but their model does not open.
    assert made(exported) == []
    forget_loaded_model()
    with pytest.raises(FslmError, match="has changed, has moved, or is not known"):
        fslm.load(path)


class FakeHub:
    """A stand-in for the hub's two calls, which fills a cache as the real client does."""

    def __init__(self, tmp_path):
        self.cache = tmp_path / "cache"
        self.commits = {c * 40: save_model(tmp_path / c, seed=n) for n, c in enumerate("ab")}
        self.main = "a" * 40
        self.online = True

    def model_info(self, name, revision, timeout):
        if not self.online:
            raise ConnectionError
        commit = self.main if revision == "main" else revision
        files = [SimpleNamespace(rfilename=path.name) for path in self.commits[commit].iterdir()]
        return SimpleNamespace(sha=commit, siblings=files)

    def snapshot_download(self, name, revision, allow_patterns):
        folder = self.cache / f"models--{name.replace('/', '--')}" / "snapshots" / revision
        folder.mkdir(parents=True, exist_ok=True)
        for pattern in allow_patterns if self.online else ():
            for path in self.commits[revision].glob(pattern):
                shutil.copy(path, folder)
        return str(folder)


@pytest.fixture
def fake_hub(tmp_path, monkeypatch):
    fake = FakeHub(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(fake.cache))
    monkeypatch.setattr(hub, "model_info", fake.model_info)
    monkeypatch.setattr(hub, "snapshot_download", fake.snapshot_download)
    return fake


def test_a_revision_is_pinned_and_a_finished_study_needs_no_network(fake_hub):
    Plan(Study(study("some/lm")))
    assert {path.name for path in fake_hub.cache.rglob("*.*")} == {"config.json", "tokenizer.json"}
    fake_hub.online = False
    with pytest.raises(FslmError, match=r"cannot be reached.*hf download some/lm --revision a{40}"):
        made(study("some/lm"))
    fake_hub.online = True
    assert set(LM_FILES) <= set(made(study("some/lm")))

    fake_hub.main = "b" * 40
    assert made(study("some/lm")) == []
    assert made(study("some/lm", revision="a" * 40)) == []
    assert made(study("some/lm", revision="b" * 40)) == LM_FILES

    fake_hub.online = False
    shutil.rmtree(fake_hub.cache)
    again, _, page, _ = reported(study("some/lm"))
    assert again == []
    assert "a" * 40 in page
    exported, _ = collect_user_files(Plan(Study(study("some/lm"))))
    Path("results/revisions.json").unlink()
    assert made(exported) == []
    with pytest.raises(FslmError, match=r"learners.lm: model: some/lm .* cannot be reached"):
        Study(study("some/lm"))


def test_gc_keeps_a_pretrained_models_files_and_looks_up_no_other_model(fake_hub, tmp_path):
    made(study("some/lm"))
    fake_hub.online = False
    Path("config.yaml").write_text("{languages: [first], learners: {ngram: {}}}")
    Path("studies").mkdir()
    Path("studies/mine.yaml").write_text(json.dumps(study("some/lm")))
    shutil.copy(ROOT / "studies/pretrained.yaml", "studies")
    assert fslm_command("gc", cwd=tmp_path).text.startswith("0 files")


def test_a_model_that_the_hub_lacks_gets_one_message(monkeypatch):
    def refuse(*given, **options):
        response = SimpleNamespace(status_code=401, headers={}, request=None)
        raise huggingface_hub.errors.RepositoryNotFoundError("401", response=response)

    monkeypatch.setattr(hub, "model_info", refuse)
    with pytest.raises(FslmError, match=r"learners.lm: model: some/lm .* hub has no such model"):
        Study(study("some/lm"))
    assert not Path("results").exists()


def test_planning_imports_no_torch(folder):
    script = (
        "import sys; from fslm.study.config import Study; from fslm.study.plan import Plan; "
        f"Plan(Study({study(folder, examples=2)!r})); "
        "print(sorted({'torch', 'transformers', 'pandas'} & sys.modules.keys()))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"tokens": {0: "zero"}}, r"on parity: .* no single token for a space and 'zero'"),
        ({}, {"tokens": {0: "a b"}}, "no single token"),
        ({}, {"tokens": {0: 1}}, "'0' and '1' would be the same token"),
        ({}, {"examples": 9}, "examples is 9, but the data has only 8 training strings"),
        ({}, {"examples": -1}, "must be all or a whole number"),
        ({}, {"revision": "main"}, "is a folder, which has no revision"),
        ({}, {"pretrain": {"language": "parity"}}, "does not go with init or pretrain"),
        ({}, {"config": {"model_type": "gpt2"}}, "give either model"),
        ({"data": {"max_length": 65}}, {}, "at most 64 tokens, but with data.max_length .* 65"),
        ({"evaluation": {"lengths": [[60, 64]]}}, {}, "with evaluation.lengths .* may take 65"),
        (
            {"data": {"strings": 20, "test_strings": 2, "max_length": 10, "lengths": "5-5"}},
            {"examples": 10},
            "its examples take 60, .* may take 10 more; 9 of the 10 examples would fit",
        ),
    ],
)
def test_planning_refuses_bad_settings(folder, changes, settings, message):
    with pytest.raises(FslmError, match=f"learners.lm.*{message}"):
        Plan(Study(study(folder, changes, **settings)))


def test_the_context_may_be_filled_but_not_exceeded(folder):
    model = learner(folder, examples=1).fit(["a" * 9, "b"])
    assert np.isfinite(model.log_probs(["b" * 53])).all()
    with pytest.raises(FslmError, match=r"at most 64 tokens, .* take 10 and a string takes 55"):
        model.log_probs(["b" * 54])


def test_a_space_that_the_tokenizer_adds_is_not_counted(tmp_path):
    words = {"▁": 0, "a": 1, "b": 2, "\n": 3, "▁a": 4, "▁b": 5}
    tokenizer = Tokenizer(models.BPE(words, [("▁", "a"), ("▁", "b")]))
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert vocabulary.token_ids(tmp_path, ["b", "a"], {}) == [5, 4, 3]


def test_no_code_of_a_model_is_run_and_only_safetensors_are_loaded(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(folder, auto_map=auto_map)
    learner(folder).fit(STRINGS)
    edit_config(folder, model_type="own")
    with pytest.raises(FslmError, match="never runs a model's own code"):
        learner(folder).fit(STRINGS)
    assert not (tmp_path / "ran").exists()

    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(FslmError, match="loads only safetensors"):
        learner(folder)
    index = {"weight_map": {"wte": "pytorch_model.bin"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(FslmError, match=r"lists 'pytorch_model.bin'"):
        learner(folder)


def test_a_model_whose_scores_would_mean_nothing_is_refused(folder, tmp_path):
    edit_config(folder, n_layer=3)
    with pytest.raises(FslmError, match=r"its files lack the weights .* left random"):
        learner(folder).fit(STRINGS)
    bert = save_model(tmp_path / "bert", "bert")
    with pytest.raises(FslmError, match="it looks ahead"):
        learner(bert).fit(STRINGS)
    edit_config(bert, architectures=["BertForMaskedLM"])
    with pytest.raises(FslmError, match="not a causal language model"):
        learner(bert)


def test_a_job_asks_for_memory_that_holds_a_large_model(folder):
    # These are the sizes of Llama 2 7B, which has 6.74 billion parameters.
    sizes = {"n_embd": 4096, "n_layer": 32, "intermediate_size": 11008, "vocab_size": 32000}
    edit_config(folder, **sizes)
    weights = 4 * 6_740  # megabytes
    plan = Plan(Study(study(folder)))
    site = ExecutionSite(plan.study.execution, on_cluster=True)
    for task in plan.tasks.values():
        asked = site.job(STAGES[task.stage].job_kind(task), [task], after=[]).megabytes
        if task.learner == "lm" and (task.stage == "train" or "model" in task.inputs):
            assert 2 * weights < asked < 2.5 * weights
        else:
            assert asked < 3_000


def test_a_name_under_tokens_that_is_no_symbol_is_reported(folder, caplog):
    learner(folder, tokens={"A": "x", "b": "y"}).fit(STRINGS)
    assert "tokens had no effect on 'A', since" in caplog.text


def test_a_study_too_reports_a_name_under_tokens_that_is_no_symbol(folder):
    page = reported(study(folder, tokens={"A": "x"}))[2]
    assert "tokens had no effect on" in page


def test_tokens_renames_symbols_that_are_numbers(folder):
    renamed = {"0": "x", "1": "y"}
    ids = vocabulary.token_ids(Path(folder), (0, 1), renamed)
    assert [WORDS[token] for token in ids] == ["Ġx", "Ġy", "Ċ"]
