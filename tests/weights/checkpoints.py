"""Small random models and tokenizers, as the transformers library writes them."""

import json
import math

import numpy as np
import pytest

from numformer.weights.published.names import place_of

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

IDS = np.random.default_rng(0).integers(0, 23, (3, 7))
IDS[0, 1] = 0  # which is no padding
HIDE = np.arange(7) >= np.array([[7], [4], [6]])
SOURCE = np.random.default_rng(1).integers(1, 23, (3, 15)) * (np.arange(15) < [[15], [4], [9]])
ENDS = {"bos_token_id": 22, "eos_token_id": 22, "pad_token_id": None, "vocab_size": 23}
GPT = {"n_embd": 12, "n_head": 3, "n_layer": 2, "n_positions": 16}
BERT = {"hidden_size": 12, "num_attention_heads": 3, "num_hidden_layers": 2}
BERT |= {"intermediate_size": 10, "max_position_embeddings": 16}
LLAMA = BERT | {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 4}
SCALED = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0}  # a pair in each of its ranges
SCALED |= {"low_freq_factor": 0.3, "high_freq_factor": 1.0, "original_max_position_embeddings": 8}
T5 = {"d_model": 12, "num_heads": 2, "d_kv": 5, "d_ff": 7, "num_layers": 2, "num_decoder_layers": 3}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 6}
T5 |= {"bos_token_id": None, "eos_token_id": 1, "pad_token_id": 0, "decoder_start_token_id": 0}
TIED, UNTIED = {"tie_word_embeddings": True}, {"tie_word_embeddings": False}
TYPES = ["full_attention", "sliding_attention"]
EXPERTS = {"sliding_window": 4, "num_local_experts": 5, "router_aux_loss_coef": 0.7}
EXPERTS |= {"experts_implementation": "eager"}  # the default has no float64
CHECKPOINTS = {
    "gpt2": ("GPT2LMHeadModel", GPT),
    "odd gpt2": ("GPT2LMHeadModel", GPT | UNTIED | {"n_inner": 7, "activation_function": "gelu"}),
    "llama": ("LlamaForCausalLM", LLAMA | TIED | {"rope_theta": 50.0}),
    "odd llama": ("LlamaForCausalLM", LLAMA | UNTIED | {"attention_bias": True, "mlp_bias": True}),
    "llama 3": ("LlamaForCausalLM", LLAMA | {"head_dim": 8, "rope_parameters": SCALED}),
    "qwen2": ("Qwen2ForCausalLM", BERT | TIED | {"num_key_value_heads": 1}),
    "qwen3": ("Qwen3ForCausalLM", LLAMA | {"head_dim": 6, "num_attention_heads": 8}),
    "odd qwen3": ("Qwen3ForCausalLM", LLAMA | TIED | {"attention_bias": True}),
    "mistral": ("MistralForCausalLM", LLAMA | {"sliding_window": 4}),
    "ministral": ("MinistralForCausalLM", LLAMA | {"sliding_window": 4, "layer_types": TYPES}),
    "mixtral": ("MixtralForCausalLM", LLAMA | EXPERTS),
    "bert": ("BertForMaskedLM", BERT),
    "odd bert": ("BertForMaskedLM", BERT | UNTIED | {"hidden_act": "relu", "type_vocab_size": 3}),
    "classifier": ("BertForSequenceClassification", BERT | {"num_labels": 3}),
    "t5": ("T5ForConditionalGeneration", T5),
    "flan-t5": ("T5ForConditionalGeneration", T5 | UNTIED | {"feed_forward_proj": "gated-gelu"}),
}
TEXTS = [
    "",
    "The cat sat. Możę Cafe\u0301 猫",
    "  two  spaces   12345 \t\n\nand it's I'LL ",
    "a<|endoftext|>b </s> <s>[MASK] <extra_id_1> <new> softmax",
]


def publish(folder, name, cls=None, dtype=torch.float32, config=None, **saving):
    usual, settings = CHECKPOINTS[name]
    cls = getattr(transformers, cls or usual)
    torch.manual_seed(0)
    theirs = cls(cls.config_class(**json.loads(json.dumps(ENDS | settings | (config or {})))))
    if name == "flan-t5":  # the library ties every T5 that it builds
        theirs.lm_head.weight = torch.nn.Parameter(theirs.lm_head.weight.clone())
    for parameter in theirs.parameters():
        parameter.data += 0.3 * torch.randn(parameter.shape)
    theirs.to(dtype).save_pretrained(folder, **saving)
    return theirs.eval().double()


def edit(folder, file="config", **changes):
    path = folder / f"{file}.json"
    before = json.loads(path.read_bytes()) if path.exists() else {}
    path.write_bytes(json.dumps(before | changes).encode())


def keep_in_float64(theirs):
    """The library works out RMSNorm and rotary angles in float32, whatever the model's dtype."""

    def normalise(norm):
        return lambda x: (
            norm.weight * x * (x.square().mean(-1, True) + norm.variance_epsilon) ** -0.5
        )

    def angles(x, position_ids):
        rope, width = theirs.config.rope_parameters, theirs.model.layers[0].self_attn.head_dim
        speeds = [rope["rope_theta"] ** (-column / width) for column in range(0, width, 2)]
        if rope["rope_type"] == "llama3":
            speeds = [_scaled(speed, **rope) for speed in speeds]
        speeds = torch.tensor(speeds, dtype=torch.float64)
        assert torch.allclose(speeds, theirs.model.rotary_emb.inv_freq.double(), rtol=1e-6)
        angle = (position_ids[..., None] * speeds).repeat(1, 1, 2)
        return angle.cos(), angle.sin()

    for module in theirs.modules():
        if hasattr(module, "variance_epsilon"):
            module.forward = normalise(module)
        if hasattr(module, "inv_freq"):
            module.forward = angles
    return theirs


def _scaled(speed, factor, low_freq_factor, high_freq_factor, **rope):
    turns = rope["original_max_position_embeddings"] * speed / (2 * math.pi)
    return speed * np.interp(turns, [low_freq_factor, high_freq_factor], [1 / factor, 1])


def largest_difference(theirs, ours):
    """Over the logits and every gradient."""
    family, tensor = theirs.config.model_type, torch.tensor
    if family == "t5":
        wanted = theirs(tensor(SOURCE), tensor(SOURCE != 0), decoder_input_ids=tensor(IDS)).logits
        logits = ours.forward(SOURCE, IDS)
    else:
        options, their_options = {"hide": HIDE}, {}
        if family == "bert":
            options["segment_ids"], their_options["token_type_ids"] = IDS % 2, tensor(IDS % 2)
        wanted = theirs(tensor(IDS), attention_mask=tensor(~HIDE), **their_options).logits
        logits = ours.forward(IDS, **options)
    d_logits = np.random.default_rng(1).standard_normal(logits.shape)
    theirs.zero_grad()
    wanted.backward(tensor(d_logits))
    ours.backward(d_logits)
    named = dict(theirs.named_parameters(remove_duplicate=False))
    sizes = [p.numel() for p in theirs.parameters() if p.grad is not None]
    assert sum(sizes) == sum(p.value.size for p in ours.parameters())
    gaps = [np.abs(logits - wanted.detach().numpy()).max()]
    for name, parameter in ours.named_parameters():
        place = place_of(family, name, ours.config)
        gaps.append(np.abs(place.to_ours(named[place.name].grad.numpy()) - parameter.grad).max())
    return max(gaps)


def add_tokenizer(folder, kind):
    """A tokenizer.json with steps of its own, which a class in transformers may replace."""
    pre, normalizers = tokenizers.pre_tokenizers, tokenizers.normalizers
    text = [*TEXTS[1:3], "translate English to German: the dog sat soft max 12"] * 3
    if kind == "bytes":
        made = tokenizers.ByteLevelBPETokenizer()
        made.train_from_iterator(text, 330, show_progress=False, special_tokens=["<|endoftext|>"])
        made.pre_tokenizer = pre.Sequence([pre.Digits(True), made.pre_tokenizer])
    elif kind == "words":
        made = tokenizers.BertWordPieceTokenizer()
        made.train_from_iterator(text, 150, show_progress=False)
    elif kind == "pieces":
        made = tokenizers.SentencePieceBPETokenizer()
        marks = ["<unk>", "<s>", "</s>"]
        made.train_from_iterator(text, 150, show_progress=False, special_tokens=marks)
        made.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 1)]
        )
    else:
        pieces = ["<pad>", "</s>", "<unk>", "▁", "▁the", "▁sat", *sorted({*"".join(text)} - {" "})]
        pieces += ["<extra_id_1>", "<extra_id_0>"]
        made = tokenizers.Tokenizer(tokenizers.models.Unigram([(p, -1.0) for p in pieces], 2))
        made.normalizer, made.pre_tokenizer = normalizers.Lowercase(), pre.Metaspace()
        edit(folder, "tokenizer_config", extra_ids=2)
    made.save(str(folder / "tokenizer.json"))
    return made.get_vocab_size()


def publish_with_tokenizer(folder, name, kind, spare=0, **config):
    folder.mkdir(parents=True, exist_ok=True)
    return publish(
        folder, name, config={"vocab_size": add_tokenizer(folder, kind) + spare} | config
    )


def assert_same_ids(ours, folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    for text in TEXTS:
        assert ours.encode(text) == theirs(text).input_ids, text
