"""Trains a two-layer classifier on scikit-learn's 8x8 digits, and plots its loss.

python examples/digits.py [--plot loss.png]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import lanewise as lw

PIXELS, HIDDEN, CLASSES = 64, 128, 10
BATCH = 64
EPOCHS = 30
LEARNING_RATE = 3e-3


def initial_weights() -> list[np.ndarray]:
    random = np.random.default_rng(0)
    return [
        random.standard_normal((HIDDEN, PIXELS), np.float32) / PIXELS**0.5,
        np.zeros(HIDDEN, np.float32),
        random.standard_normal((CLASSES, HIDDEN), np.float32) / HIDDEN**0.5,
        np.zeros(CLASSES, np.float32),
    ]


@lw.fuse
def predict(weights: list[lw.Tensor], images: lw.Tensor) -> lw.Tensor:
    hidden = lw.nn.relu(lw.nn.linear(images, *weights[:2]))
    return lw.nn.linear(hidden, *weights[2:])


# The whole model is one step on the tape, and has one fused backward pass.
@lw.fuse
def loss_of(weights: list[lw.Tensor], images: lw.Tensor, labels: lw.Tensor) -> lw.Tensor:
    return lw.nn.cross_entropy(predict(weights, images), labels)


def train() -> tuple[list[float], float]:
    """Gives each epoch's mean loss, and the accuracy on a held-out fifth of the images."""
    pixels, digits = load_digits(return_X_y=True)
    images, test_images, labels, test_labels = train_test_split(
        (pixels / 16).astype(np.float32), digits, test_size=0.2, stratify=digits, random_state=0
    )
    weights = [lw.tensor(each, requires_grad=True) for each in initial_weights()]
    optimizer = lw.optim.AdamW(weights, lr=LEARNING_RATE)
    random = np.random.default_rng(0)

    losses = []
    progress = trange(EPOCHS, unit="epoch")
    for _ in progress:
        order = random.permutation(len(images))[: len(images) // BATCH * BATCH]
        batch_losses = []
        for batch in order.reshape(-1, BATCH):
            optimizer.zero_grad()
            loss = loss_of(weights, lw.tensor(images[batch]), lw.tensor(labels[batch]))
            loss.backward()
            optimizer.step()
            batch_losses.append(loss.item())
        losses.append(float(np.mean(batch_losses)))
        progress.set_postfix(loss=f"{losses[-1]:.4f}")

    with lw.no_grad():
        guesses = predict(weights, lw.tensor(test_images)).argmax(-1)
    return losses, float(np.mean(guesses.numpy() == test_labels))


def plot(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(range(1, len(losses) + 1), losses)
    axes.set(xlabel="epoch", ylabel="cross-entropy", title="Training loss on the digits")
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a classifier on 8x8 digits.")
    parser.add_argument("--plot", type=Path, help="where to save the plot (a temporary folder)")
    options, _ = parser.parse_known_args()
    losses, accuracy = train()
    assert accuracy >= 0.95, accuracy
    path = options.plot or Path(tempfile.mkdtemp(prefix="digits-"), "loss.png")
    plot(losses, path)
    print(f"held-out accuracy: {accuracy:.1%}; the loss is plotted in {path}")
