// A search for any term in a row finds them all. British and American spellings need no row.
// A space also stands for a hyphen, or for nothing.

export const SAME_THING = `
square root, sqrt, √
rope, rotary position, rotary embedding, rotary
layer norm, layer normalisation
rms norm, root mean square norm, rms normalisation
qk norm, query key norm
kv cache, key value cache, key/value cache, the cache
backpropagation, backprop, back propagation, backward pass
autograd, autodiff, automatic differentiation
gradient check, grad check, finite difference, numerical gradient
look ahead mask, causal mask, subsequent mask
residual, skip connection
feed forward, ffn, mlp
linear layer, dense layer, fully connected layer, affine layer
multi head attention, mha, many heads
grouped quer, gqa, multi query attention, mqa
swiglu, gated feed forward, glu, gating
silu, swish
lora, low rank adaptation, adapter, peft
byte pair encoding, bpe, subword
positional encoding, position encoding, positional embedding, position embedding, sinusoidal position
weight tying, tied weights, tied embeddings, weight sharing
cross entropy, negative log likelihood, nll, log loss
top p, nucleus sampling
learning rate, lr
warm up
fine tuning
pre training
pre norm, pre ln
post norm, post ln
one hot
stochastic gradient descent, sgd
adamw, weight decay
gradient clipping, clipping, clip norm
initialisation, where the weights start, xavier, glorot, kaiming
masked language model, mlm, masked token
language model, llm
vanishing gradient, exploding gradient, the trouble with depth
matrix product, matrix multiplication, matmul
standard deviation, std, spread
catastrophic forgetting, forgetting, what is forgotten
sft, supervised fine tuning, instruction tuning
dpo, direct preference optimisation
grpo, group relative policy optimisation
policy gradient, reinforce
ppo, proximal policy optimisation, clipped policy
rlhf, rl, reinforcement learning
kl divergence, kullback leibler, relative entropy
likelihood displacement, the chosen answer can fall
flashattention, flash attention, blockwise attention
moe, mixture of experts, mixtureofexperts
bptt, backpropagation through time
deltanet, delta rule, deltarule
autograd, autodiff, automatic differentiation
online softmax, softmax in one pass
gradient checkpointing, activation checkpointing, recomputation, recomputed
`
  .trim()
  .split("\n")
  .map((row) => row.split(", "));
