"""What the explorer says of each kind of layer: its formulas, its source, and where it is derived.

In a formula, ~x is x with a bar, the gradient. A ^ or a _ raises or lowers what follows it, and
a semicolon ends a line.
"""

import inspect
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from numformer import layers
from numformer.core import Layer, Parameter
from numformer.layers.grouped_query import Rotated
from numformer.mixing import is_built_in
from numformer.model.bert import Bert, BertBlock, Classifier, MaskedModel
from numformer.model.decoder import Decoder, DecoderLayer
from numformer.model.encoder import Encoder, EncoderLayer
from numformer.model.gpt import GPTBlock, LanguageModel
from numformer.model.t5 import T5
from numformer.model.token_input import TokenInput
from numformer.model.transformer import Transformer
from numformer.recording import Call


class Lesson(NamedTuple):
    name: str
    section: str  # "chapter's file#heading"
    forward: str
    backward: str  # with "back" for a child's backward pass
    going: str  # a sentence for each direction
    returning: str
    symbols: str = ""  # such as "output=O", where an array's letter is not the usual one


_USUAL = "x=x output=y weight=W bias=b gain=g memory=m context=m query=q key=k value=v weights=A"
_WHOLE = "09-the-whole-model"
_LATER = "15-gpt2-to-llama"
_T5 = "16-bert#T5: positions as a bias"
_FIXED = "23-fixed-memory"
_TWICE = "x was used twice, so its two gradients add up."
_SLOPE = "Each element's gradient is multiplied by the slope at that element."
_RESIDUAL = "06-add-and-norm#Putting them together, in two ways"
_RESIDUALS = {layers.PreNorm: "pre", layers.PostNorm: "post", GPTBlock: "pre", BertBlock: "post"}
_WITH_MEMORY = {
    "pre": ("y = x + sublayer(norm(x), m)", "~n, ~m = sublayer_back(~y); ~x = ~y + norm_back(~n)"),
    "post": (
        "y = norm(x + sublayer(x, m))",
        "~s = norm_back(~y); ~h, ~m = sublayer_back(~s); ~x = ~s + ~h",
    ),
}
_WIRING = "08-multi-head#Self-attention and cross-attention"
_HEADS_BACK = (
    "~H = split(output_back(~y)); ~Q, ~K, ~V = attention_back(~H); "
    "~q = query_back(merge(~Q)), and so for ~k and ~v"
)
_HEADS = "Q = split(query(q)), and so for K and V; H = attention(Q, K, V); y = output(merge(H))"

# fmt: off
LESSONS: dict[type, Lesson] = {
    Transformer: Lesson(
        "The whole model", f"{_WHOLE}#All of it",
        "s = input(source), t = input(target); m = encoder(s); Z = output(decoder(t, m))",
        "~t, ~m = decoder_back(output_back(~Z)); ~s = encoder_back(~m)",
        "The encoder reads the source. The decoder reads the target so far, and at each position "
        "scores every token that could come next.",
        "The gradient goes back through the decoder, and reaches the encoder by one road alone: "
        "the memory m that cross-attention read.", "output=Z"),
    TokenInput: Lesson(
        "Token input", "05-tokens-and-positions#Embeddings",
        "y = positions(embedding(ids))", "embedding_back(positions_back(~y))",
        "Each token becomes a vector, which is then marked with its position.",
        "The road ends here. Ids have no gradient, but their rows in the table do."),
    layers.Embedding: Lesson(
        "Embedding", "05-tokens-and-positions#Backward",
        "y_t = scale · E[ids_t]", "~E[ids_t] += scale · ~y_t",
        "Each id picks its row of the table.",
        "Each row collects the gradient of every place where its token stood.", "weight=E"),
    layers.SinusoidalPositions: Lesson(
        "Sinusoidal positions", "05-tokens-and-positions#Sinusoidal positions",
        "y_t = x_t + waves(t)", "~x = ~y",
        "Attention cannot see order, so each position gets its own pattern of sines and cosines.",
        "Adding a constant leaves the gradient as it is."),
    layers.LearnedPositions: Lesson(
        "Learned positions", "05-tokens-and-positions#Backward, and learned positions",
        "y_t = x_t + W_t", "~x = ~y; ~W_t = ~y_t",
        "Each position has a trained vector, which is added to its token's.",
        "A sum hands its gradient to both of its terms."),
    Encoder: Lesson(
        "Encoder", f"{_WHOLE}#The encoder",
        "y = norm(layer_N(… layer_1(x)))", "~x = layer_{1 back}(… layer_{N back}(norm_back(~y)))",
        "Layer after layer, the tokens inform each other.",
        "The same layers, last first."),
    EncoderLayer: Lesson(
        "Layer", f"{_WHOLE}#The encoder",
        "y = feedforward(attention(x))", "~x = attention_back(feedforward_back(~y))",
        "First the tokens read each other, and then each is worked on alone.",
        "The two blocks in reverse. Only attention moves gradient from one token to another."),
    Decoder: Lesson(
        "Decoder", f"{_WHOLE}#The decoder, and the memory's gradient",
        "y = norm(layer_N(… layer_1(x, m) …, m))",
        "~x = norm_back(~y); ~x, ~m_i = layer_{i back}(~x), for i = N … 1; ~m = ~m_1 + … + ~m_N",
        "Every layer reads the target so far, and the same memory of the source.",
        "Every layer read the memory, so its gradient is the sum of theirs."),
    DecoderLayer: Lesson(
        "Layer", f"{_WHOLE}#The decoder, and the memory's gradient",
        "y = feedforward(cross(self(x), m))",
        "~h, ~m = cross_back(feedforward_back(~y)); ~x = self_back(~h)",
        "Each token looks back at the target, then at the source, and is then worked on alone.",
        "At cross-attention the gradient forks: on through the target, and over to the memory."),
    layers.PreNorm: Lesson(
        "Pre-norm block", _RESIDUAL,
        "y = x + sublayer(norm(x))", "~x = ~y + norm_back(sublayer_back(~y))",
        "The sublayer only adds a correction. x itself goes round it untouched.",
        "The gradient goes round the sublayer too, so it cannot fade on the way."),
    layers.PostNorm: Lesson(
        "Post-norm block", _RESIDUAL,
        "y = norm(x + sublayer(x))", "~s = norm_back(~y); ~x = ~s + sublayer_back(~s)",
        "The sublayer adds a correction to x, and the sum is normalised.", _TWICE),
    layers.LayerNorm: Lesson(
        "LayerNorm", "06-add-and-norm#LayerNorm, backward",
        "ρ = √(variance(x) + ε); n = (x − mean(x)) / ρ; y = g ⊙ n + b",
        "~b = Σ_rows ~y; ~g = Σ_rows ~y ⊙ n; ~n = ~y ⊙ g; "
        "~x = (~n − mean(~n) − n · mean(~n ⊙ n)) / ρ",
        "Each token's vector is brought to mean 0 and spread 1, then scaled and shifted.",
        "x reaches n by three roads: directly, through the mean, and through the variance."),
    layers.SelfAttention: Lesson(
        "Self-attention", _WIRING, "y = heads(x, x, x)", "~x = ~q + ~k + ~v",
        "The sequence reads itself: x is query, key and value.",
        "x was used three times, so three gradients add up."),
    layers.CrossAttention: Lesson(
        "Cross-attention", _WIRING, "y = heads(x, m, m)", "~x = ~q; ~m = ~k + ~v",
        "The target asks, and the memory of the source answers.",
        "This is where the gradient crosses from target tokens to source tokens."),
    layers.MultiHeadAttention: Lesson(
        "Multi-head attention", "08-multi-head#Backward", _HEADS, _HEADS_BACK,
        "Each head attends with its own slice of the features.",
        "Splitting and merging only move numbers, so each one's backward pass is the other."),
    layers.ScaledDotProductAttention: Lesson(
        "Attention", "07-attention#Backward",
        "Z = q k^T / √d; A = softmax(Z); O = A v",
        "~v = A^T ~O; ~A = ~O v^T; ~Z = softmax_back(~A); ~q = ~Z k / √d; ~k = ~Z^T q / √d",
        "In the weights, a row is one token asking, and a column is one token being looked at.",
        "A value gets the gradient of each query that read it, as far as it was read.",
        "output=O scores=Z"),
    layers.Softmax: Lesson(
        "Softmax", "04-softmax-and-loss#Softmax, backward",
        "y_i = exp(x_i) / Σ_j exp(x_j)", "~x_i = y_i (~y_i − Σ_j ~y_j y_j)",
        "Each row becomes weights that sum to 1. What is hidden gets exactly 0.",
        "Weight can only move within a row, so each entry is compared with the row's average."),
    layers.Linear: Lesson(
        "Linear", "03-linear#Backward",
        "y = x W + b", "~b = Σ_rows ~y; ~W = x^T ~y; ~x = ~y W^T",
        "Every token's vector is multiplied by the same matrix.",
        "For a factor's gradient, put the upstream one in its place and transpose the other."),
    layers.FeedForward: Lesson(
        "Feed-forward network", "03-linear#The feed-forward network",
        "y = contract(relu(expand(x)))", "~x = expand_back(relu_back(contract_back(~y)))",
        "Each token alone is widened, cut off at zero, and narrowed again.",
        "The three steps in reverse. No gradient moves from one token to another."),
    layers.ReLU: Lesson(
        "ReLU", "03-linear#ReLU", "y = max(x, 0)", "~x = ~y ⊙ [y > 0]",
        "Negative numbers become 0.", "The gradient passes only where the value did."),
    layers.OutputProjection: Lesson(
        "Output projection", "03-linear#The output projection",
        "Z = x E^T + b", "~b = Σ_rows ~Z; ~E = ~Z^T x; ~x = ~Z E",
        "Each position's vector is compared with every token's row, which gives the logits.",
        "A position is pulled towards the row that was wanted, and away from its rivals'.",
        "output=Z weight=E"),
    layers.CrossEntropy: Lesson(
        "Loss", "04-softmax-and-loss#Cross-entropy",
        "p = softmax(Z); L = −mean(ln p_wanted)", "~Z = (p − onehot(wanted)) / M",
        "The loss is the model's surprise at the wanted tokens, averaged over all M of them.",
        "Every gradient begins here, as what the model said minus what it should have said.",
        "logits=Z probabilities=p"),
    LanguageModel: Lesson(
        "The whole model", "14-language-model#The whole model",
        "Z = output(norm(blocks(positions(embedding(ids)))))",
        "embedding_back(positions_back(blocks_back(norm_back(output_back(~Z)))))",
        "One stack, which cannot look ahead, scores each position's next token. If its positions "
        "are rotary, none are added here: they work inside each attention.",
        "A token's gradient comes only from its own position and later ones.", "output=Z"),
    GPTBlock: Lesson(
        "Layer", "14-language-model#The GPT block",
        "h = x + attention(norm(x)); y = h + feedforward(norm(h))",
        "~h = ~y + norm_back(feedforward_back(~y)); ~x = ~h + norm_back(attention_back(~h))",
        "First the tokens read each other, and then each is worked on alone.",
        "The gradient goes round the sublayer too, so it cannot fade on the way."),
    layers.GELUFeedForward: Lesson(
        "Feed-forward network", f"{_LATER}#GELU: a ReLU with no corner",
        "y = contract(gelu(expand(x)))", "~x = expand_back(gelu_back(contract_back(~y)))",
        "Each token alone is widened, bent, and narrowed again.", "The three steps in reverse."),
    layers.GELU: Lesson(
        "GELU", f"{_LATER}#GELU: a ReLU with no corner", "y = x Φ(x)", "~x = ~y (Φ(x) + x Φ′(x))",
        "A ReLU with no corner.", _SLOPE),
    layers.TanhGELU: Lesson(
        "GELU", f"{_LATER}#GELU: a ReLU with no corner",
        "s = (1 + tanh(a (x + b x^3))) / 2; y = x s",
        "~x = ~y (s + x · 2 s (1 − s) · a (1 + 3 b x^2))", "A ReLU with no corner.", _SLOPE),
    layers.SiLU: Lesson(
        "SiLU", f"{_LATER}#Gating", "s = sigmoid(x); y = x s", "~x = ~y (s + y (1 − s))",
        "A ReLU with no corner.", _SLOPE),
    layers.GatedFeedForward: Lesson(
        "Gated feed-forward", f"{_LATER}#Gating",
        "O = silu(gate(x)); E = expand(x); y = contract(O ⊙ E)",
        "~M = contract_back(~y); ~x = expand_back(~M ⊙ O) + gate_back(silu_back(~M ⊙ E))",
        "One projection decides how much of another gets by.", _TWICE),
    layers.RMSNorm: Lesson(
        "RMSNorm", f"{_LATER}#RMSNorm", "ρ = √(mean(x^2) + ε); n = x / ρ; y = g ⊙ n",
        "~g = Σ_rows ~y ⊙ n; ~n = ~y ⊙ g; ~x = (~n − n · mean(~n ⊙ n)) / ρ",
        "LayerNorm without the mean and without the bias.",
        "x reaches n by two roads: directly, and through the root."),
    layers.RotaryPositions: Lesson(
        "Rotary positions", f"{_LATER}#Rotary positions", "y = turn(x, θ)", "~x = turn(~y, −θ)",
        "Each pair of features is turned by an angle that grows with the position.",
        "The transpose of a rotation is the rotation back."),
    Rotated: Lesson(
        "Rotated projection", f"{_LATER}#Rotary positions",
        "y = positions(projection(x))", "~x = projection_back(positions_back(~y))",
        "After the projection, each head is turned by its token's position.",
        "The two steps in reverse."),
    layers.GroupedQueryAttention: Lesson(
        "Grouped-query attention", f"{_LATER}#Grouped queries, and the size of the cache",
        "Q = split(query(q)), and so for K and V; H = attention(Q, repeat(K), repeat(V)); "
        "y = output(merge(H))",
        "~H = split(output_back(~y)); ~Q, ~K, ~V = attention_back(~H); "
        "~q = query_back(merge(~Q)); ~k = key_back(merge(Σ_group ~K)), and so for ~v",
        "Each key and value is repeated for a group of query heads. A group may be just one head.",
        "The heads of a group used one key and one value, so those gradients add up."),
    layers.LoRA: Lesson(
        "LoRA", "17-fine-tuning#LoRA",
        "y = frozen(x) + up(down(x))", "~x = frozen_back(~y) + down_back(up_back(~y))",
        "The weight stays as it is, and two thin matrices learn a change to it.", _TWICE),
    BertBlock: Lesson(
        "Layer", "16-bert#Masked tokens",
        "h = norm(x + attention(x)); y = norm(h + feedforward(h))",
        "~s = norm_back(~y); ~h = ~s + feedforward_back(~s); "
        "~r = norm_back(~h); ~x = ~r + attention_back(~r)",
        "First the tokens read each other, and then each is worked on alone.",
        "The two blocks in reverse. Only attention moves gradient from one token to another."),
    Bert: Lesson(
        "BERT", "16-bert#Masked tokens",
        "y = blocks(norm(positions(embedding(ids) + segments)))",
        "~x = positions_back(norm_back(blocks_back(~y))); embedding_back(~x), segments_back(~x)",
        "Every token sees every other, before it and after. If positions are rotary, none are "
        "added here: they work inside each attention.",
        "So one position's gradient reaches all the tokens."),
    MaskedModel: Lesson(
        "The whole model", "16-bert#Masked tokens",
        "Z = output(norm(activation(transform(bert(ids)))))",
        "bert_back(transform_back(activation_back(norm_back(output_back(~Z)))))",
        "Each position scores the tokens that could have stood there.",
        "The gradient starts at the blanks alone.", "output=Z"),
    Classifier: Lesson(
        "The whole model", "16-bert#A classifier's head",
        "h = bert(ids); Z = classes(tanh(pool(h_0)))",
        "~h_0 = pool_back(tanh_back(classes_back(~Z))); bert_back(~h)",
        "The class is read off the first token's vector.",
        "The other tokens get their gradient only through attention.", "output=Z"),
    layers.Tanh: Lesson(
        "Tanh", "16-bert#A classifier's head", "y = tanh(x)", "~x = ~y (1 − y^2)",
        "Each number is squeezed between −1 and 1.", _SLOPE),
    T5: Lesson(
        "The whole model", _T5,
        "s = embedding(source), t = embedding(target); m = encoder(s); "
        "Z = output(scale · decoder(t, m))",
        "~t, ~m = decoder_back(scale · output_back(~Z)); ~s = encoder_back(~m)",
        "The encoder reads the source. The decoder reads the target so far, and at each position "
        "scores every token that could come next.",
        "The gradient goes back through the decoder, and reaches the encoder by one road alone: "
        "the memory m that cross-attention read.", "output=Z"),
    layers.BiasedAttention: Lesson(
        "Attention", _T5,
        "Z = positions(q k^T); A = softmax(Z); O = A v",
        "~v = A^T ~O; ~A = ~O v^T; ~Z = softmax_back(~A); ~q = ~Z k; ~k = ~Z^T q",
        "In the weights, a row is one token asking, and a column is one token being looked at.",
        "A value gets the gradient of each query that read it, as far as it was read.",
        "output=O scores=Z"),
    layers.RelativePositionBias: Lesson(
        "Relative position bias", _T5,
        "y_{ij} = x_{ij} + W[bucket(j − i)]", "~W[bucket(j − i)] += ~y_{ij}; ~x = ~y",
        "Each head adds a learned number that depends on how far the key is from the query.",
        "A row collects the gradient of every pair of tokens in its bucket, in every layer.",
        "scores=x table=W"),
    layers.GEGLU: Lesson(
        "Gated feed-forward", f"{_LATER}#Gating",
        "O = gelu(gate(x)); E = expand(x); y = contract(O ⊙ E)",
        "~M = contract_back(~y); ~x = expand_back(~M ⊙ O) + gate_back(gelu_back(~M ⊙ E))",
        "One projection decides how much of another gets by.", _TWICE),
    layers.MixtureOfExperts: Lesson(
        "Mixture of experts", "22-experts#Backward",
        "p = softmax(router(x)); g = gates(top_k(p)); y = Σ_i g_i expert_i(x)",
        "~g_i = ~y · expert_i(x); ~p = gates_back(~g); "
        "~x = router_back(softmax_back(~p)) + Σ_i expert_{i back}(g_i ~y)",
        "Each token visits only its best experts. Each expert runs on its own tokens, and one that "
        "got none is not shown.",
        "The choice has no gradient, so the router learns through the gates. The balancing loss is "
        "left out here."),
    layers.DeltaAttention: Lesson(
        "Delta attention", f"{_FIXED}#In a language model",
        "Q = unit(split(query(q))), and so for K; V = split(value(v)); "
        "β = sigmoid(beta(k)), α = sigmoid(decay(k)); y = output(merge(norm(rule(Q, K, V, β, α))))",
        "~Q, ~K, ~V, ~β, ~α = rule_back(norm_back(split(output_back(~y)))); "
        "~q = query_back(merge(unit_back(~Q))); ~v = value_back(merge(~V)); "
        "~k = key_back(…) + beta_back(…) + decay_back(…)",
        "In the place of attention, each head has a memory of fixed size.",
        "k was used three times, so three gradients add up."),
    layers.DeltaRule: Lesson(
        "Delta rule", f"{_FIXED}#Backpropagation through time",
        "for t = 1 … T:; F = α_t S, r = v_t − k_t F; S = F + β_t k_t^T r; O_t = q_t S",
        "for t = T … 1:; ~S += q_t^T ~O_t, ~q_t = ~O_t S^T; ~v_t = β_t k_t ~S; "
        "~F = ~S − k_t^T ~v_t; ~S = α_t ~F",
        "The memory fades, the key's value is corrected, and the query reads the memory.",
        "The memory's gradient is carried from the last token to the first. The source does this "
        "a chunk at a time.", "output=O beta=β decay=α"),
}
# fmt: on
LESSONS[layers.SlidingWindowAttention] = LESSONS[layers.GroupedQueryAttention]._replace(
    name="Sliding-window attention",
    section=f"{_FIXED}#A window",
    going="A token sees only itself and the few tokens before it.",
    returning="A window is only a mask, so no gradient goes to a key outside it.",
)
LESSONS[layers.DeltaRuleLoop] = LESSONS[layers.DeltaRule]
LESSONS[layers.ScaledRotaryPositions] = LESSONS[layers.RotaryPositions]


def kind_of(call: Call) -> str:
    """Calls of one kind have the same lesson. A layer with a replaced method is its own kind."""
    layer, cls = call.layer, type(call.layer)
    form = id(layer) if is_patched(layer) else (_lacks_bias(layer), _is_frozen(layer))
    return f"{cls.__module__}.{cls.__qualname__} {len(call.inputs)} {form}"


def _lacks_bias(layer: Layer) -> bool:
    return getattr(layer, "bias", True) is None


def _is_frozen(layer: Layer) -> bool:
    weights = [held for held in vars(layer).values() if isinstance(held, Parameter)]
    return bool(weights) and all(weight.frozen for weight in weights)


def is_patched(layer: Layer) -> bool:
    return "forward" in vars(layer) or "backward" in vars(layer)


def lesson_for(layer: Layer) -> Lesson | None:
    """None for a layer of the user's own: a subclass may compute anything at all."""
    cls = type(layer)
    is_ours = is_built_in(layer) or cls.__module__.startswith("numformer.exercises.catalogue.")
    bases = cls.__mro__ if is_ours and not is_patched(layer) else ()
    return next((LESSONS[base] for base in bases if base in LESSONS), None)


def name_of(layer: Layer) -> str:
    lesson = lesson_for(layer)
    return lesson.name if lesson else type(layer).__name__


def told_of(call: Call) -> dict[str, Any]:
    layer = call.layer
    cls: type = type(layer)
    lesson = lesson_for(layer)
    if cls is layers.AttentionByLength and lesson:  # while it is recorded, it runs these methods
        cls = layers.ScaledDotProductAttention
    owner = layer if cls is type(layer) else cls
    sources = {name: _source(getattr(owner, name)) for name in ("forward", "backward")}
    told = {"class": cls.__name__, "source": sources}
    if not lesson:
        doc = "" if is_patched(layer) else vars(cls).get("__doc__") or ""
        said = inspect.cleandoc(doc).partition("\n\n")[0]
        return told | {"says": dict.fromkeys(sources, said), "symbols": {}}
    chapter, heading = lesson.section.split("#")
    residual = next((how for cls, how in _RESIDUALS.items() if isinstance(layer, cls)), None)
    if residual and len(call.inputs) > 1:
        lesson = lesson._replace(
            forward=_WITH_MEMORY[residual][0], backward=_WITH_MEMORY[residual][1]
        )
    if isinstance(layer, Rotated) and layer.norm is not None:
        lesson = lesson._replace(
            forward="y = positions(norm(projection(x)))",
            backward="~x = projection_back(norm_back(positions_back(~y)))",
            returning="The three steps in reverse.",
        )
    backward, returning = lesson.backward.split("; "), lesson.returning
    if _lacks_bias(layer):
        lesson = lesson._replace(forward=lesson.forward.removesuffix(" + b"))
        backward = [line for line in backward if not line.startswith("~b")]
    if _is_frozen(layer):
        backward = [line for line in backward if not line.startswith(("~W", "~E", "~b", "~g"))]
        returning = "Its weights are frozen, so they get no gradient."
    return told | {
        "says": {"forward": lesson.going, "backward": returning},
        "formulas": {"forward": lesson.forward.split("; "), "backward": backward},
        "symbols": dict(pair.split("=") for pair in f"{_USUAL} {lesson.symbols}".split()),
        "chapter": chapter,
        "heading": heading,
        "residual": residual,
        "branches": 2 if isinstance(layer, GPTBlock | BertBlock) else 1,
    }


def _source(method: Any) -> dict[str, Any] | None:
    """A page may be passed on, so it names no folder of the computer that wrote it."""
    try:
        lines, first = inspect.getsourcelines(method)
    except (OSError, TypeError):  # it was typed at a prompt
        return None
    module, file = method.__module__, Path(inspect.getfile(method)).name
    shown = f"{module.replace('.', '/')}.py" if module.startswith("numformer.") else file
    return {"file": shown, "line": first, "text": textwrap.dedent("".join(lines))}
