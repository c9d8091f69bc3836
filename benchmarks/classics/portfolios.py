"""Tools for a portfolio: its losses, options with jumps, rank correlation and random numbers."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, int64, ndarray, uint32

import lanewise as lw
from benchmarks.classics.workload import Case, Data, Launch, global_id, prange, untuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

LEVELS, BATCH, THREADS = 128, 64, 256
RATE, TERMS, DEVIATIONS, LOG2E = 0.03, 64, 8, math.log2(math.e)
# Merton's jumps: how many come in a year, the moments of their logarithm, and their mean return.
JUMPS, JUMP_MEAN, JUMP_VARIANCE = 0.5, -0.1, 0.02
JUMP_RETURN = math.expm1(JUMP_MEAN + JUMP_VARIANCE / 2)
STATE, LAG, TWIST = 624, 227, 0x9908B0DF


@lw.kernel
def loss_distribution_kernel(Chances: Tensor, Losses: Tensor, Out: Tensor, names: int) -> None:
    """A block for each scenario adds one borrower at a time, with a thread for each total loss."""
    scenario, level = lw.program_id(0), lw.local_id(0)
    mass = lw.shared_memory(LEVELS)
    mass[level] = 1.0 if level == 0 else 0.0
    lw.barrier()
    for name in range(names):
        chance, loss = Chances[scenario, name], Losses[name]
        updated = (1 - chance) * mass[level]
        if level >= loss:
            updated += chance * mass[level - loss]
        lw.barrier()
        mass[level] = updated
        lw.barrier()
    Out[scenario, level] = mass[level]


def _loss_distribution(chances: ndarray, losses: ndarray, out: ndarray) -> None:
    """Scenarios side by side, in place, from the largest loss so far downwards."""
    for batch in prange((len(out) + BATCH - 1) // BATCH):
        start, reach = int64(batch) * BATCH, 0
        own, target = chances[start : start + BATCH], out[start : start + BATCH]
        mass, chance = np.zeros((LEVELS, BATCH), float32), np.zeros(BATCH, float32)
        mass[0] = 1
        for name in range(losses.size):
            loss = losses[name]
            for i in range(len(own)):
                chance[i] = own[i, name]
            reach = min(reach + loss, LEVELS - 1)
            for level in range(reach, loss - 1, -1):
                here, below = uint32(level), uint32(level - loss)
                for i in range(BATCH):
                    mass[here, i] += chance[i] * (mass[below, i] - mass[here, i])
            for level in range(loss):
                for i in range(BATCH):
                    mass[level, i] -= chance[i] * mass[level, i]
        for i in range(len(own)):
            for level in range(LEVELS):
                target[i, level] = mass[level, i]


@untuned(LEVELS, threads_meet=True)
def loss_distribution(data: Data) -> Case:
    n, names = data.size((3000, 40), (5, 40))
    chances, losses = data.uniform(0.05, 0.4, n, names), aligned(1 + data.integers(6, names))
    arrays = (chances, losses, data.blank(n, LEVELS))

    def reference() -> Any:
        spectrum = np.ones((n, LEVELS + 1), complex)
        for chance, loss in zip(chances.astype(float64).T[..., None], losses, strict=True):
            spectrum *= 1 + chance * np.expm1(-1j * np.pi * loss * np.arange(LEVELS + 1) / LEVELS)
        return np.fft.irfft(spectrum)[:, :LEVELS]

    return Case(
        arrays,
        [Launch(loss_distribution_kernel, (n * LEVELS,), *arrays, names)],
        reference=reference,
        loops=partial(_loss_distribution, *arrays),
    )


@lw.kernel
def cosine_options_kernel(
    Strikes: Tensor, Years: Tensor, Volatilities: Tensor, Out: Tensor, n: int
) -> None:
    """Fang and Oosterlee's cosine series, for a put on a price that starts at 1 and may jump."""
    i = global_id(0)
    if i >= n:
        return
    strike, years = Strikes[i], Years[i]
    variance, jumps = Volatilities[i] ** 2 * years, JUMPS * years
    half = DEVIATIONS * math.sqrt(variance + jumps * (JUMP_MEAN**2 + JUMP_VARIANCE))
    low = RATE * years - variance / 2 - jumps * JUMP_RETURN - math.log(strike) - half
    floor = math.exp(low)
    total = (floor - 1 - low) / 2
    for k in range(1, TERMS):
        u = k * math.pi / (2 * half)
        jump = jumps * math.exp(-0.5 * JUMP_VARIANCE * u * u)
        size = math.exp(jump * math.cos(u * JUMP_MEAN) - jumps - 0.5 * variance * u * u)
        phase = u * half + jump * math.sin(u * JUMP_MEAN)
        sine, cosine = math.sin(-u * low), math.cos(u * low)
        total += size * math.cos(phase) * (sine / u - (cosine - floor + u * sine) / (1 + u * u))
    Out[i] = strike * math.exp(-RATE * years) * total / half


def _cosine_options(strikes: ndarray, years: ndarray, volatilities: ndarray, out: ndarray) -> None:
    """An option's terms side by side, with exponentials and cosines that vectorise."""
    one, quarter, per_turn = float32(1), float32(0.25), float32(0.5 / np.pi)

    def exp(x: Any) -> Any:
        scaled = max(x * float32(LOG2E), float32(-60))
        whole = np.rint(scaled)
        f = scaled - whole
        tail = float32(0.0555041) + f * (float32(0.0096713) + f * float32(0.0013391))
        power = float32(1) + f * (float32(0.6931470) + f * (float32(0.2402222) + f * tail))
        return power * int32((int32(whole) + 127) << 23).view(float32)

    def cos(turns: Any) -> Any:
        t = float32(0.25) - abs(turns - np.rint(turns))
        tail = float32(81.340769) - t * t * float32(70.993433)
        return t * (float32(6.2831640) + t * t * (float32(-41.337142) + t * t * tail))

    for i in prange(out.size):
        variance, jumps = volatilities[i] * volatilities[i] * years[i], float32(JUMPS) * years[i]
        spread = variance + jumps * float32(JUMP_MEAN * JUMP_MEAN + JUMP_VARIANCE)
        half, growth = float32(DEVIATIONS) * np.sqrt(spread), float32(RATE) * years[i]
        low = growth - variance / float32(2) - jumps * float32(JUMP_RETURN)
        low -= np.log(strikes[i]) + half
        floor, step, total = exp(low), float32(np.pi / 2) / half, float32(0)
        for k in range(TERMS):
            order = float32(int32(k + 1))
            u = order * step
            jump = jumps * exp(float32(-0.5 * JUMP_VARIANCE) * u * u)
            turn, edge = u * float32(JUMP_MEAN) * per_turn, -u * low * per_turn
            size = exp(jump * cos(turn) - jumps - variance / float32(2) * u * u)
            wave = cos(order * quarter + jump * cos(turn - quarter) * per_turn)
            payoff = (cos(edge - quarter) - u * (cos(edge) - floor)) / (u * (one + u * u))
            total += size * wave * payoff * float32(order < float32(TERMS))
        out[i] = strikes[i] * exp(-growth) * (total + (floor - one - low) / float32(2)) / half


@untuned(128)
def cosine_options(data: Data) -> Case:
    n = data.size(8000, 151)
    inputs = [data.uniform(low, high, n) for low, high in ((0.8, 1.2), (0.5, 2), (0.15, 0.4))]
    arrays = (*inputs, data.blank(n))

    def reference() -> Any:
        """Merton's own sum of Black and Scholes's prices, over the number of jumps."""
        (strike, years, volatility), count = np.array(inputs, float64), np.arange(20)[:, None]
        stats = require("scipy.stats")
        spread = np.sqrt(volatility**2 * years + count * JUMP_VARIANCE)
        forward = np.exp((RATE - JUMPS * JUMP_RETURN) * years) * (1 + JUMP_RETURN) ** count
        d = np.log(strike / forward) / spread + spread / 2
        puts = strike * stats.norm.cdf(d) - forward * stats.norm.cdf(d - spread)
        return np.exp(-RATE * years) * (stats.poisson.pmf(count, JUMPS * years) * puts).sum(0)

    def formula(torch: Any, strike: Any, years: Any, volatility: Any, out: Any) -> Any:
        variance, jumps = volatility**2 * years, JUMPS * years
        half = DEVIATIONS * (variance + jumps * (JUMP_MEAN**2 + JUMP_VARIANCE)).sqrt()
        low = RATE * years - variance / 2 - jumps * JUMP_RETURN - strike.log() - half
        u, floor = torch.arange(1, TERMS)[:, None] * (math.pi / 2 / half), low.exp()
        jump = jumps * (-0.5 * JUMP_VARIANCE * u * u).exp()
        size = (jump * (u * JUMP_MEAN).cos() - jumps - 0.5 * variance * u * u).exp()
        wave = (u * half + jump * (u * JUMP_MEAN).sin()).cos()
        payoff = ((-u * low).sin() - u * ((u * low).cos() - floor)) / (u * (1 + u * u))
        total = (size * wave * payoff).sum(0) + (floor - 1 - low) / 2
        return strike * (-RATE * years).exp() * total / half

    return Case(
        arrays,
        [Launch(cosine_options_kernel, (n,), *arrays, n)],
        reference=reference,
        loops=partial(_cosine_options, *arrays),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def kendall_tau_kernel(Signals: Tensor, Returns: Tensor, Out: Tensor, n: int) -> None:
    """A block for each day counts the pairs of stocks that a signal put in the right order."""
    day, t = lw.program_id(0), lw.local_id(0)
    xs, ys, score = lw.shared_memory(THREADS), lw.shared_memory(THREADS), 0
    if t < n:
        xs[t], ys[t] = Signals[day, t], Returns[day, t]
    lw.barrier()
    if t < n:
        for other in range(t):
            product = (xs[t] - xs[other]) * (ys[t] - ys[other])
            if product > 0:
                score += 1
            elif product < 0:
                score -= 1
    score = lw.group_sum(score)
    if t == 0:
        Out[day] = 2 * score / (n * (n - 1))


def _kendall_tau(signals: ndarray, returns: ndarray, out: ndarray) -> None:
    """Stocks stand in a ring, and meet those up to half-way round, so that every loop is long."""
    n, zero = signals.shape[1], float32(0)
    for day in prange(out.size):
        xs, ys = np.zeros(2 * THREADS, float32), np.zeros(2 * THREADS, float32)
        for i in range(n):
            xs[i] = xs[n + i] = signals[day, i]
            ys[i] = ys[n + i] = returns[day, i]
        scores = np.zeros(THREADS, float32)
        for gap in range(1, n // 2 + 1):
            x, y, vote = xs[gap:], ys[gap:], float32(0.5 if 2 * gap == n else 1)
            for i in range(THREADS):
                product = (xs[i] - x[i]) * (ys[i] - y[i])
                scores[i] += np.copysign(vote, product) if product != zero else zero
        out[day] = 2 * scores[:n].sum() / (n * (n - 1))


@untuned(THREADS, threads_meet=True)
def kendall_tau(data: Data) -> Case:
    days, n = data.size((250, 250), (3, 70))
    signals = data.normal(days, n)
    returns = aligned(data.uniform(-1, 1, days, 1) * signals + data.normal(days, n))
    arrays = (signals, returns, data.blank(days))

    def by_scipy() -> Any:
        return require("scipy.stats").kendalltau(signals, returns, axis=1).statistic

    def formula(torch: Any, x: Any, y: Any, out: Any) -> Any:
        products = (x[:, None] - x[..., None]) * (y[:, None] - y[..., None])
        return products.sign().sum((1, 2)) / (n * (n - 1))

    return Case(
        arrays,
        [Launch(kendall_tau_kernel, (days * THREADS,), *arrays, n)],
        reference=by_scipy,
        loops=partial(_kendall_tau, *arrays),
        torch=formula,
        fuses=True,
        numpy=by_scipy,
    )


@lw.kernel
def mersenne_twister_kernel(States: Tensor, Out: Tensor, n: int) -> None:
    """A block for each generator, whose state is a ring. Only 227 words can be made at once."""
    generator, t = lw.program_id(0), lw.local_id(0)
    ring = lw.shared_memory(1024, dtype=lw.UInt32)
    for k in range(t, STATE, THREADS):
        ring[k] = States[generator, k]
    lw.barrier()
    for first in range(0, n, LAG):
        k = first + t
        if t < LAG and k < n:
            joined = ring[k & 1023] & 0x80000000 | ring[k + 1 & 1023] & 0x7FFFFFFF
            word = ring[k + STATE - LAG & 1023] ^ joined >> 1
            if joined & 1:
                word ^= TWIST
            ring[k + STATE & 1023] = word
            word ^= word >> 11
            word ^= word << 7 & 0x9D2C5680
            word ^= word << 15 & 0xEFC60000
            Out[generator, k] = word ^ word >> 18
        lw.barrier()


def _mersenne_twister(states: ndarray, out: ndarray) -> None:
    """New words follow the old in one array, far enough from their sources to vectorise."""
    for generator in prange(len(out)):
        words = np.empty(STATE + 2048, uint32)
        for k in range(STATE):
            words[k] = states[generator, k]
        for first in range(0, out.shape[1], 2048):
            target = out[generator, first : first + 2048]
            for start in range(0, 2048, 128):
                old, new = words[start:], words[start + STATE :]
                for k in range(128):
                    joined = uint32(old[k] & 0x80000000 | old[k + 1] & 0x7FFFFFFF)
                    new[k] = old[k + STATE - LAG] ^ joined >> 1 ^ (TWIST if joined & 1 else 0)
            for k in range(target.size):
                word = words[STATE + k]
                word = uint32(word ^ word >> 11)
                word = uint32(word ^ word << 7 & 0x9D2C5680)
                word = uint32(word ^ word << 15 & 0xEFC60000)
                target[k] = word ^ word >> 18
            for k in range(STATE):
                words[k] = words[2048 + k]


@untuned(THREADS, threads_meet=True)
def mersenne_twister(data: Data) -> Case:
    """MT19937. NumPy's generators move on with each call, and the first is the one checked."""
    count, n = data.size((128, 20_000), (3, 2500))
    states = data.integers(2**32, count, STATE, dtype=uint32)
    arrays = (states, data.blank(count, n, dtype=uint32))

    def seeded(state: ndarray) -> Any:
        bits = np.random.MT19937(0)
        bits.state = {"bit_generator": "MT19937", "state": {"key": state, "pos": STATE}}
        return bits

    generators = [np.random.Generator(seeded(state)) for state in states]
    return Case(
        arrays,
        [Launch(mersenne_twister_kernel, (count * THREADS,), *arrays, n)],
        reference=lambda: np.stack([seeded(state).random_raw(n) for state in states]).astype(
            uint32
        ),
        loops=partial(_mersenne_twister, *arrays),
        numpy=lambda: np.stack([each.integers(0, 2**32, n, uint32) for each in generators]),
    )
