"""The PyTorch back end under code that we do not control."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from fusewright.torch import backend, reports  # noqa: E402
from torch_cases import assert_near, compiled, results_and_gradients  # noqa: E402

SIZES = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("kind", "more"),
    [("bert", {}), ("gpt2", {"bos_token_id": 0, "eos_token_id": 0}), ("llama", {"num_key_value_heads": 2})],
)
def test_gradients_of_a_language_model_on_padded_text(kind, more):
    config = transformers.AutoConfig.for_model(kind, use_cache=False, **SIZES, **more)
    module = transformers.AutoModel.from_config(config).eval()

    def hidden(tokens, mask):
        return module(tokens, attention_mask=mask).last_hidden_state

    fast = compiled(hidden)
    for batch, length in ((3, 9), (4, 13), (2, 7)):
        inputs = [
            torch.randint(50, (batch, length)),
            (torch.arange(length) < torch.arange(5, 5 + batch)[:, None]).long(),
        ]
        actual, expected = (results_and_gradients(each, inputs, module.parameters()) for each in (fast, hidden))
        assert_near(actual, expected, 1e-4, floor=0.1)


@pytest.mark.parametrize("dropout", [0, 0.1])
def test_hugging_faces_trainer_with_varying_lengths_clipping_and_accumulation(dropout, tmp_path):
    pytest.importorskip("accelerate")
    config = transformers.BertConfig(**SIZES, hidden_dropout_prob=dropout, attention_probs_dropout_prob=dropout)
    module = transformers.BertForSequenceClassification(config)
    rows = [torch.randint(1, 25, (5 + index % 23,)) + index % 2 * 25 for index in range(62)]

    def collate(rows):
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return {"input_ids": tokens, "attention_mask": (tokens > 0).long(), "labels": tokens[:, 0] // 25}

    def train(module):
        arguments = transformers.TrainingArguments(
            tmp_path,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=2,
            learning_rate=3e-3,
            warmup_steps=3,
            logging_steps=1,
            save_strategy="no",
            use_cpu=True,
        )
        trainer = transformers.Trainer(module, arguments, collate, rows)
        trainer.train()
        return torch.tensor([entry["loss"] for entry in trainer.state.log_history[:-1]])

    expected = train(copy.deepcopy(module))
    with reports() as graphs:
        actual = train(torch.compile(module, backend=backend, options={"strict": True}))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0.2 if dropout else 1e-3)
    assert actual[-3:].mean() < 0.9 * actual[:3].mean()
    assert 0 < sum(graph.name == "forward" for graph in graphs) <= 4
