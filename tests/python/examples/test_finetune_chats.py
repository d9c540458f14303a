import math
import re
import shutil
import signal
import time

import pytest
import tokenizers
import torch
import transformers
from support.example_jobs import ExampleJob

pytestmark = pytest.mark.torch

STEPS, SAVE_EVERY, KILLED_AFTER = 24, 8, 11
WORDS = ["<unk>", "<start>", "<end>", "user", "assistant", "What", "It", "is", *"+?.0123456789"]
TEMPLATE = (
    "{% for message in messages %}<start>{{ message.role }} {{ message.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant {% endif %}"
)


def write_model(folder):
    """A tiny Llama, with a tokenizer of words and digits."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    splits = [tokenizers.pre_tokenizers.Whitespace(), tokenizers.pre_tokenizers.Digits(individual_digits=True)]
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(splits)
    special = {"unk_token": "<unk>", "bos_token": "<start>", "eos_token": "<end>"}
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE, **special)
    wrapped.save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(WORDS), **sizes)).save_pretrained(folder)


@pytest.fixture
def job(tmp_path):
    write_model(tmp_path / "model")
    flags = [f"--model={tmp_path / 'model'}", f"--steps={STEPS}", f"--save-every={SAVE_EVERY}"]
    return ExampleJob("finetune_chats", "--length=128", "--learning-rate=0.02", *flags)


def batches_in(out):
    return re.findall(r"step (\d+) batch (\w{16})", (out / "log").read_text())


def run_to_end(job, ranks, out):
    """The batches, and the loss on the held-out chats."""
    job.run(ranks, out)
    return batches_in(out), float(re.search(r"held-out loss (\S+)", (out / "log").read_text())[1])


def test_killed_on_2_ranks_and_resumed_on_1_and_on_4_it_sees_the_same_global_batches(tmp_path, job):
    batches, loss = run_to_end(job, 2, tmp_path / "unbroken")
    assert len({batch for _, batch in batches}) == STEPS
    assert loss < math.log(len(WORDS)) - 1

    killed = tmp_path / "killed"
    with job.started(2, killed) as processes:
        while len(batches_in(killed)) < KILLED_AFTER:
            assert processes[0].is_alive()
            time.sleep(0.005)
    assert processes[0].exitcode == -signal.SIGKILL
    before = batches_in(killed)
    assert before == batches[: len(before)]

    for ranks in 1, 4:
        after, later_loss = run_to_end(job, ranks, shutil.copytree(killed, tmp_path / f"on-{ranks}"))
        saved = STEPS - len(after)
        assert SAVE_EVERY <= saved <= len(before) < STEPS
        assert after == batches[saved:]
        assert later_loss == pytest.approx(loss, abs=0.02)
