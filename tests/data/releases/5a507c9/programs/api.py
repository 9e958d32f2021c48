import numpy as np

import numformer as nf

config = nf.TransformerConfig(
    source_vocab_size=20,
    target_vocab_size=20,
    d_model=32,
    num_heads=4,
    d_ff=64,
    num_encoder_layers=2,
    num_decoder_layers=2,
)
model = nf.Transformer(config, rng=0)  # print(model) shows its tree
source_ids = np.array([[5, 6, 7, 2], [8, 9, 2, 0]])  # 0 is padding
decoder_input_ids = np.array([[1, 11, 12], [1, 13, 0]])
target_ids = np.array([[11, 12, 2], [13, 2, 0]])

criterion = nf.CrossEntropy(label_smoothing=0.1)
optimizer = nf.Adam(model.parameters(), lr=3e-3)
first_loss = criterion.forward(model.forward(source_ids, decoder_input_ids), target_ids)
model.backward(criterion.backward())
optimizer.step()
model.zero_grad()

trainer = nf.Trainer(model, optimizer, label_smoothing=0.1)  # the same step, on all cores
for _ in range(20):
    loss = trainer.step(source_ids, decoder_input_ids, target_ids)
assert loss < first_loss
