import numpy as np

import numformer as nf
from numformer.model import LanguageModel, LanguageModelConfig, add_lora, merge_lora

config = LanguageModelConfig(vocab_size=50, d_model=32, num_heads=4, d_ff=64, num_layers=2)
model = LanguageModel(config, rng=0)  # or nf.load_pretrained("openai-community/gpt2").model
ids = np.random.default_rng(0).integers(50, size=(4, 17))

add_lora(model, rank=4, rng=0)  # now model.parameters() are the adapters alone
trainer = nf.Trainer(model.train(), nf.Adam(model.parameters(), 0.01), ignore_id=None)
losses = [trainer.step(ids[:, :-1], ids[:, 1:]) for _ in range(20)]
assert losses[-1] < losses[0]

adapted = model.eval().forward(ids)  # (B, T, V)
merge_lora(model)
assert np.allclose(model.forward(ids), adapted, atol=1e-4)
