"""Models of markets, neurons and hidden states, each stepped or solved many times over."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32, ndarray, uint8

import lanewise as lw
from benchmarks.classics.workload import CORES, Case, Data, Launch, global_id, prange, tuned
from benchmarks.harness import aligned, require
from lanewise import Tensor

RATE, FIRST_GUESS, TOLERANCE, MOST_STEPS = 0.03, 0.4, 1e-4, 20
ROOT_HALF, PEAK_DENSITY = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)
STEPS, MILLISECONDS = 8, 0.02
STATES = 64


def _call_and_vega(library: Any, strike: Any, years: Any, volatility: Any) -> tuple[Any, Any]:
    """By Black and Scholes, on a stock whose price is 1. The strike is already discounted."""
    root = library.sqrt(years)
    spread = volatility * root
    d = 0.5 * spread - library.log(strike) / spread
    held = 0.5 + 0.5 * library.erf(d * ROOT_HALF)
    exercised = 0.5 + 0.5 * library.erf((d - spread) * ROOT_HALF)
    return held - strike * exercised, PEAK_DENSITY * root * library.exp(-0.5 * d * d)


@lw.kernel
def implied_volatility_kernel(
    Prices: Tensor, Strikes: Tensor, Years: Tensor, Out: Tensor, n: int
) -> None:
    i = global_id(0)
    if i >= n:
        return
    strike, volatility = Strikes[i] * math.exp(-RATE * Years[i]), FIRST_GUESS
    for _ in range(MOST_STEPS):
        price, vega = _call_and_vega(math, strike, Years[i], volatility)
        change = (price - Prices[i]) / vega
        volatility -= change
        if abs(change) < TOLERANCE:
            break
    Out[i] = volatility


def _implied_volatility(prices: ndarray, strikes: ndarray, years: ndarray, out: ndarray) -> None:
    half = float32(0.5)
    for i in prange(out.size):
        strike, volatility = strikes[i] * np.exp(float32(-RATE) * years[i]), float32(FIRST_GUESS)
        root, logarithm = np.sqrt(years[i]), np.log(strike)
        for _ in range(MOST_STEPS):
            spread = volatility * root
            d = half * spread - logarithm / spread
            held = half + half * math.erf(d * float32(ROOT_HALF))
            exercised = half + half * math.erf((d - spread) * float32(ROOT_HALF))
            vega = float32(PEAK_DENSITY) * root * np.exp(-half * d * d)
            change = (held - strike * exercised - prices[i]) / vega
            volatility -= change
            if abs(change) < float32(TOLERANCE):
                break
        out[i] = volatility


@tuned(256)
def implied_volatility(data: Data) -> Case:
    """Newton's method. The prices are made from known volatilities, which are the reference."""
    n = data.size(60_000, 301)
    volatilities = data.random.uniform(0.15, 0.6, n)
    strikes, years = data.uniform(0.85, 1.15, n), data.uniform(0.5, 3, n)
    spreads = volatilities * np.sqrt(years.astype(float64))
    discounted, special = strikes * np.exp(-RATE * years.astype(float64)), require("scipy.special")
    d = spreads / 2 - np.log(discounted) / spreads
    prices = aligned((special.ndtr(d) - discounted * special.ndtr(d - spreads)).astype(float32))
    arrays = (prices, strikes, years, data.blank(n))

    def formula(torch: Any, prices: Any, strikes: Any, years: Any, out: Any) -> Any:
        """Four steps settle every one of these options."""
        strikes, volatility = strikes * torch.exp(-RATE * years), FIRST_GUESS
        for _ in range(4):
            price, vega = _call_and_vega(torch, strikes, years, volatility)
            volatility = volatility - (price - prices) / vega
        return volatility

    return Case(
        arrays,
        [Launch(implied_volatility_kernel, (n,), *arrays, n)],
        reference=lambda: volatilities,
        loops=partial(_implied_volatility, *arrays),
        torch=formula,
        fuses=True,
    )


@lw.kernel
def drawdown_kernel(Returns: Tensor, Out: Tensor, funds: int, days: int) -> None:
    """A thread for each fund finds the largest share of its peak value that it ever lost."""
    fund = global_id(0)
    if fund >= funds:
        return
    value, peak, worst = 1.0, 1.0, 0.0
    for day in range(days):
        value *= 1.0 + Returns[day * funds + fund]
        if value > peak:
            peak = value
        else:
            worst = max(worst, (peak - value) / peak)
    Out[fund] = worst


def _drawdown(returns: ndarray, out: ndarray, cores: int) -> None:
    """Each core takes a strip of the funds, day by day."""
    days, funds = returns.shape
    for part in prange(cores):
        first, end = funds * part // cores, funds * (part + 1) // cores
        values, peaks = np.ones(end - first, float32), np.ones(end - first, float32)
        worst = out[first:end]
        for i in range(worst.size):
            worst[i] = 0
        for day in range(days):
            today = returns[day, first:end]
            for i in range(worst.size):
                value = values[i] * (float32(1) + today[i])
                peak = max(peaks[i], value)
                values[i], peaks[i], worst[i] = value, peak, max(worst[i], (peak - value) / peak)


@tuned(256)
def drawdown(data: Data) -> Case:
    funds, days = data.size((10_000, 252), (301, 30))
    returns, out = aligned(0.01 * data.normal(days, funds)), data.blank(funds)

    def reference() -> Any:
        values = np.cumprod(1 + returns.astype(float64), 0)
        return (1 - values / np.maximum.accumulate(np.maximum(values, 1))).max(0)

    def library(torch: Any, returns: Any, out: Any) -> Any:
        values = (1 + returns).cumprod(0)
        return 1 - (values / values.cummax(0)[0].clamp_(min=1)).amin(0)

    return Case(
        (returns, out),
        [Launch(drawdown_kernel, (funds,), returns.ravel(), out, funds, days)],
        reference=reference,
        loops=partial(_drawdown, returns, out, CORES),
        torch=library,
    )


def _opening_rate(library: Any, x: Any) -> Any:
    """x / (1 - exp(-x)), and its series where that would cancel."""
    return library.where(abs(x) < 0.01, 1.0 + 0.5 * x, x / (1.0 - library.exp(-x)))


def _neuron_step(library: Any, current: Any, v: Any, m: Any, h: Any, n: Any) -> tuple[Any, ...]:
    """One of Euler's steps for the voltage, in millivolts, and for the three gates."""
    sodium, potassium = 120.0 * m * m * m * h * (v - 50.0), 36.0 * n * n * n * n * (v + 77.0)
    dv = current - sodium - potassium - 0.3 * (v + 54.4)
    above = v + 65.0
    dm = _opening_rate(library, 0.1 * (v + 40.0)) * (1.0 - m) - 4.0 * library.exp(-above / 18.0) * m
    dh = 0.07 * library.exp(-above / 20.0) * (1.0 - h) - h / (1.0 + library.exp(-0.1 * (v + 35.0)))
    dn = 0.1 * _opening_rate(library, 0.1 * (v + 55.0)) * (1.0 - n)
    dn = dn - 0.125 * library.exp(-above / 80.0) * n
    dt = MILLISECONDS
    return v + dt * dv, m + dt * dm, h + dt * dh, n + dt * dn


@lw.kernel
def hodgkin_huxley_kernel(Currents: Tensor, State: Tensor, Out: Tensor, neurons: int) -> None:
    i = global_id(0)
    if i >= neurons:
        return
    v, m, h, n = State[0, i], State[1, i], State[2, i], State[3, i]
    for _ in range(STEPS):
        v, m, h, n = _neuron_step(lw, Currents[i], v, m, h, n)
    Out[i] = v


def _hodgkin_huxley(currents: ndarray, state: ndarray, out: ndarray) -> None:
    f = float32

    def opening_rate(x: Any) -> Any:
        return f(1) + f(0.5) * x if abs(x) < f(0.01) else x / (f(1) - np.exp(-x))

    one, tenth, dt = f(1), f(0.1), f(MILLISECONDS)
    for i in prange(out.size):
        v, m, h, n = state[0, i], state[1, i], state[2, i], state[3, i]
        for _ in range(STEPS):
            sodium = f(120) * m * m * m * h * (v - f(50))
            potassium = f(36) * n * n * n * n * (v + f(77))
            dv = currents[i] - sodium - potassium - f(0.3) * (v + f(54.4))
            above = v + f(65)
            dm = opening_rate(tenth * (v + f(40))) * (one - m) - f(4) * np.exp(-above / f(18)) * m
            dh = f(0.07) * np.exp(-above / f(20)) * (one - h)
            dh -= h / (one + np.exp(-tenth * (v + f(35))))
            dn = tenth * opening_rate(tenth * (v + f(55))) * (one - n)
            dn -= f(0.125) * np.exp(-above / f(80)) * n
            v, m, h, n = v + dt * dv, m + dt * dm, h + dt * dh, n + dt * dn
        out[i] = v


def _final_voltages(library: Any, currents: Any, state: Any) -> Any:
    for _ in range(STEPS):
        state = _neuron_step(library, currents, *state)
    return state[0]


@tuned(128)
def hodgkin_huxley(data: Data) -> Case:
    neurons = data.size(32_000, 301)
    currents, state = data.uniform(0, 20, neurons), data.uniform(0.05, 0.6, 4, neurons)
    state[0] = data.uniform(-75, 20, neurons)
    arrays = (currents, state, data.blank(neurons))
    return Case(
        arrays,
        [Launch(hodgkin_huxley_kernel, (neurons,), *arrays, neurons)],
        reference=lambda: _final_voltages(np, currents, state.astype(float64)),
        loops=partial(_hodgkin_huxley, *arrays),
        torch=lambda torch, currents, state, out: _final_voltages(torch, currents, state),
        fuses=True,
    )


@lw.kernel
def viterbi_kernel(
    Moves: Tensor, Emissions: Tensor, Symbols: Tensor, Back: Tensor, Paths: Tensor, length: int
) -> None:
    """A block for each sequence and a thread for each state. The first thread traces the path."""
    scores = lw.shared_memory(STATES)
    sequence, state = lw.program_id(0), lw.local_id(0)
    scores[state] = Emissions[Symbols[sequence, 0], state]
    lw.barrier()
    for step in range(1, length):
        best, source = -math.inf, 0
        for before in range(STATES):
            score = scores[before] + Moves[before, state]
            if score > best:
                best, source = score, before
        Back[sequence, step, state] = source
        lw.barrier()
        scores[state] = best + Emissions[Symbols[sequence, step], state]
        lw.barrier()
    if state == 0:
        last = 0
        for other in range(1, STATES):
            if scores[other] > scores[last]:
                last = other
        for step in range(length - 1, 0, -1):
            Paths[sequence, step] = last
            last = Back[sequence, step, last]
        Paths[sequence, 0] = last


def _viterbi(moves: ndarray, emissions: ndarray, symbols: ndarray, paths: ndarray) -> None:
    """The inner loop is over the states that are moved to."""
    sequences, length = symbols.shape
    states = len(moves)
    for sequence in prange(sequences):
        scores, best = emissions[symbols[sequence, 0]].copy(), np.empty(states, float32)
        back = np.empty((length, states), int32)
        for step in range(1, length):
            sources = back[step]
            for state in range(states):
                best[state], sources[state] = scores[0] + moves[0, state], 0
            for before in range(1, states):
                so_far, row = scores[before], moves[before]
                for state in range(states):
                    score = so_far + row[state]
                    sources[state] = int32(before) if score > best[state] else sources[state]
                    best[state] = max(score, best[state])
            emitted = emissions[symbols[sequence, step]]
            for state in range(states):
                scores[state] = best[state] + emitted[state]
        last = np.argmax(scores)
        for step in range(length - 1, 0, -1):
            paths[sequence, step] = last
            last = back[step, last]
        paths[sequence, 0] = last


@tuned(STATES, threads_meet=True)
def viterbi(data: Data) -> Case:
    """Log probabilities are in steps of 1/256, so that every contender's scores are exact."""
    sequences, length, alphabet = data.size((32, 100, 20), (3, 11, 5))
    moves, emissions = (
        aligned(-data.integers(2048, rows, STATES).astype(float32) / 256)
        for rows in (STATES, alphabet)
    )
    symbols = data.integers(alphabet, sequences, length, dtype=uint8)
    back = data.blank(sequences, length, STATES, dtype=uint8)
    paths = data.blank(sequences, length, dtype=int32)

    def all_at_once() -> Any:
        scores, sources = emissions[symbols[:, 0]], []
        for step in range(1, length):
            options = scores[:, None] + moves.T
            sources.append(options.argmax(2))
            scores = options.max(2) + emissions[symbols[:, step]]
        path = [scores.argmax(1)]
        for source in reversed(sources):
            path.append(source[np.arange(sequences), path[-1]])
        return np.stack(path[::-1], 1)

    threads = (sequences * STATES,)
    return Case(
        (moves, emissions, symbols, paths),
        [Launch(viterbi_kernel, threads, moves, emissions, symbols, back, paths, length)],
        reference=all_at_once,
        loops=partial(_viterbi, moves, emissions, symbols, paths),
    )
