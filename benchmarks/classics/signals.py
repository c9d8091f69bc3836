"""Signals: a finite impulse response and a Fourier transform."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import require
from lanewise import Tensor

POINTS, STAGES = 512, 9
HALF = POINTS // 2
BATCH = 64


@lw.kernel
def fir_kernel(In: Tensor, Taps: Tensor, Out: Tensor, n: int, taps: int) -> None:
    i = global_id(0)
    if i < n:
        total = 0.0
        for k in range(taps):
            if i - k >= 0:
                total += Taps[k] * In[i - k]
        Out[i] = total


def _fir(signal: ndarray, taps: ndarray, out: ndarray) -> None:
    """Adds eight taps at a time to a stretch that stays in the cache."""
    lead = taps.size - 1
    for i in range(lead):
        total = float32(0)
        for k in range(i + 1):
            total += taps[k] * signal[i - k]
        out[i] = total
    for stretch in prange((out.size - lead + 2047) // 2048):
        first = lead + 2048 * stretch
        new = out[first : first + 2048]
        for i in range(new.size):
            new[i] = 0
        for k in range(0, taps.size - 7, 8):
            old, weights = signal[first - k - 7 :], taps[k:]
            for i in range(new.size):
                partial_sum = new[i]
                for j in range(8):
                    partial_sum += weights[7 - j] * old[i + j]
                new[i] = partial_sum
        for k in range(taps.size // 8 * 8, taps.size):
            old, tap = signal[first - k :], taps[k]
            for i in range(new.size):
                new[i] += tap * old[i]


@tuned(256)
def fir(data: Data) -> Case:
    n, count = data.size((1_000_000, 64), (3001, 21))
    signal, taps, out = data.normal(n), data.normal(count), data.blank(n)

    def library(torch: Any, signal: Any, taps: Any, out: Any) -> Any:
        padded = torch.nn.functional.pad(signal, (count - 1, 0))
        if torch.compiler.is_compiling():
            return sum(taps[count - 1 - k] * padded[k : k + n] for k in range(count))
        return torch.nn.functional.conv1d(padded[None, None], taps.flip(0)[None, None])

    return Case(
        (signal, taps, out),
        [Launch(fir_kernel, (n,), signal, taps, out, n, count)],
        reference=lambda: np.convolve(signal.astype(float64), taps)[:n],
        loops=partial(_fir, signal, taps, out),
        torch=library,
        fuses=True,
        numpy=lambda: require("scipy.signal").oaconvolve(signal, taps)[:n],
    )


@lw.kernel
def fft_kernel(In: Tensor, Out: Tensor) -> None:
    """Stockham's radix-2 transform: a block for each signal, and a thread for each butterfly."""
    real, imaginary = lw.shared_memory(POINTS), lw.shared_memory(POINTS)
    signal, t = lw.program_id(0), lw.local_id(0)
    for i in range(t, POINTS, HALF):
        real[i] = In[signal, i, 0]
        imaginary[i] = In[signal, i, 1]
    lw.barrier()
    for stage in range(STAGES):
        span = 1 << stage
        k = t & (span - 1)
        angle = -math.pi * k / span
        cosine, sine = lw.cos(angle), lw.sin(angle)
        ar, ai = real[t], imaginary[t]
        br = real[t + HALF] * cosine - imaginary[t + HALF] * sine
        bi = real[t + HALF] * sine + imaginary[t + HALF] * cosine
        lw.barrier()
        to = 2 * (t - k) + k
        real[to] = ar + br
        imaginary[to] = ai + bi
        real[to + span] = ar - br
        imaginary[to + span] = ai - bi
        lw.barrier()
    for i in range(t, POINTS, HALF):
        Out[signal, i, 0] = real[i]
        Out[signal, i, 1] = imaginary[i]


def _fft(signals: ndarray, twiddles: ndarray, order: ndarray, out: ndarray) -> None:
    """Transforms a batch of signals side by side, in place after a bit reversal."""
    for batch in prange((len(signals) + BATCH - 1) // BATCH):
        first = BATCH * batch
        count = min(BATCH, len(signals) - first)
        work = np.empty((POINTS, 2, BATCH), float32)
        for line in range(POINTS // 8):
            for s in range(count):
                old = signals[first + s, 8 * line :]
                for i in range(8):
                    to = uint32(order[8 * line + i])
                    work[to, 0, s], work[to, 1, s] = old[i, 0], old[i, 1]
        for stage in range(STAGES):
            span = 1 << stage
            for t in range(HALF):
                k = t & (span - 1)
                cosine, sine = twiddles[k * (HALF >> stage)]
                a, b = work[2 * t - k], work[2 * t - k + span]
                for s in range(count):
                    ar, ai = a[0, s], a[1, s]
                    br, bi = b[0, s] * cosine - b[1, s] * sine, b[0, s] * sine + b[1, s] * cosine
                    a[0, s], a[1, s], b[0, s], b[1, s] = ar + br, ai + bi, ar - br, ai - bi
        for line in range(POINTS // 8):
            done = work[8 * line :]
            for s in range(count):
                new = out[first + s, 8 * line :]
                for i in range(8):
                    new[i, 0], new[i, 1] = done[i, 0, s], done[i, 1, s]


@tuned(HALF, threads_meet=True)
def fft(data: Data) -> Case:
    count = data.size(2000, 37)
    signals, out = data.normal(count, POINTS, 2), data.blank(count, POINTS, 2)
    numbers = signals.view(np.complex64)[..., 0]
    angles = -math.pi * np.arange(HALF) / HALF
    twiddles = np.stack([np.cos(angles), np.sin(angles)], 1).astype(float32)
    order = np.arange(POINTS, dtype=int32).reshape((2,) * STAGES).T.ravel()

    def library(torch: Any, signals: Any, out: Any) -> Any:
        return torch.view_as_real(torch.fft.fft(torch.view_as_complex(signals)))

    return Case(
        (signals, out),
        [Launch(fft_kernel, (count * HALF,), signals, out)],
        reference=lambda: np.fft.fft(numbers.astype(np.complex128)).view(float64),
        loops=partial(_fft, signals, twiddles, order, out),
        torch=library,
        numpy=lambda: require("scipy.fft").fft(numbers, workers=CORES).view(float32),
    )
