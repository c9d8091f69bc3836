"""Trains a small Llama from `transformers` with Liger's Triton kernels, on the CPU.

It needs `pip install torch transformers liger-kernel`. The same model without Liger is trained
beside it, and their losses must agree.
"""

import copy
from importlib import import_module
from typing import Any

import torch

import lanewise as lw
import lanewise.compat

STEPS, LENGTH = 20, 128


def train(model: Any, tokens: Any) -> list[float]:
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=2e-3), []
    for _ in range(STEPS):
        loss = model(input_ids=tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    lanewise.compat.install("triton")  # Before anything imports Triton.
    transformers, liger = map(import_module, ("transformers", "liger_kernel.transformers"))

    text = torch.tensor(list((__doc__ or "").encode()))
    tokens = text.unfold(0, LENGTH, 16)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=256,
        hidden_size=128,
        intermediate_size=352,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    model = transformers.LlamaForCausalLM(config)
    expected = train(copy.deepcopy(model), tokens)

    liger.apply_liger_kernel_to_llama(model=model)
    with lw.profile() as profile:
        losses = train(model, tokens)
    print(profile)
    print(
        f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}: {expected[-1]:.3f} without Liger."
    )
    torch.testing.assert_close(losses, expected, rtol=2e-3, atol=0)


if __name__ == "__main__":
    main()
