"""Generators of ageing margins in 15-minute bins, which share no code with the product or with each other.

Each gives the margins, a row for each lightpath, and the true days left: infinite for every second one, which is level.
The outlook was developed on `plain` and its variants. Its courses of growing noise power were added after a first score
on `physical`. `seasons` was written after that, and only scored.
"""

import numpy as np
from scipy.signal import lfilter

BINS_A_DAY = 96

VARIANTS = {
    "plain": {},
    "no wander": {"wander_db": 0},
    "strong wander": {"wander_db": 0.15, "memory_days": (1, 8)},
    "noisy": {"noise_db": 0.4, "swing_db": 1.0},
    "small steps": {"step_db": (0.1, 0.5)},
    "long gaps": {"gap_days": 10},
    "late onset": {"course": "onset"},
    "curved": {"course": "curved"},
    "three weeks": {"days": 21},
}


def plain(
    random,
    paths,
    days=56,
    course="line",
    noise_db=0.12,
    swing_db=0.4,
    wander_db=0.06,
    memory_days=(0.1, 3),
    step_db=(0.3, 1.5),
    gap_days=3,
):
    """A line or a curve, with daily and weekly sines, autoregressive wander, steps and gaps."""
    time = (np.arange(days * BINS_A_DAY) + 0.5) / BINS_A_DAY
    margins, truth = np.empty((paths, len(time)), np.float32), np.full(paths, np.inf)
    for path in range(paths):
        margin = np.full(len(time), now_db := random.uniform(0.8, 4))
        if path % 2:
            truth[path] = left = random.uniform(21, 140)
            onset = random.uniform(0, 0.6 * days) if course == "onset" else 0
            power = random.uniform(1, 2) if course == "curved" else 1
            worn, now, end = (np.maximum(at - onset, 0) ** power for at in (time, days, days + left))
            margin = now_db * (end - worn) / (end - now)
        for _ in range(random.integers(0, 4)):
            margin -= random.choice([-1, 1]) * random.uniform(*step_db) * (time < random.uniform(1, days - 1))
        for period, size in ((1, swing_db), (0.5, swing_db / 3), (7, swing_db / 4 * random.integers(2))):
            margin += random.uniform(0, size) * np.sin(2 * np.pi * (time / period + random.random()))
        keep = np.exp(-1 / (random.uniform(*memory_days) * BINS_A_DAY))
        wander = lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=len(time)), zi=[random.normal()])[0]
        margin += wander * wander_db * random.uniform(0.3, 1.3)
        margin += random.normal(0, noise_db * random.uniform(0.2, 1), len(time))
        for start in random.uniform(0, days, random.integers(0, 5)):
            margin[(time > start) & (time < start + random.uniform(0, gap_days))] = np.nan
        margins[path] = margin.round(1)
    return margins, truth


def physical(random, paths, days=56):
    """Noise powers that add up along a line, in which one span's loss grows or one pump fades.

    The weather has a 1/f spectrum, and sets the size of each day's lopsided swing. Channels are added and levelled over
    some hours, works dim the light for a while, the noise has heavy tails, and single bins go missing.
    """
    bins = days * BINS_A_DAY
    day = np.arange(1, bins + 1) / BINS_A_DAY - days
    margins, truth = [], []
    for path in range(paths):
        spare_db, days_left = random.uniform(1, 5), random.uniform(21, 140) if path % 2 else np.inf
        share = random.uniform(0.3, 0.9)
        last_gain = (10 ** (spare_db / 10) - 1 + share) / share
        if random.random() < 0.6:
            gain = last_gain ** (day / days_left)
        else:
            gain = np.maximum(1 + (last_gain - 1) * day / days_left, 0.2)
        margin = spare_db - 10 * np.log10(1 - share + share * gain)

        spectrum = np.fft.rfft(random.normal(size=4 * bins))
        weather = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 8.0))[:bins]
        weather /= weather.std()
        sun = np.maximum(np.sin(2 * np.pi * (day + random.random())), -0.3) - 0.18
        clouds = np.interp(day, np.arange(-days, 1), random.uniform(0.5, 1.5, days + 1))
        margin += random.uniform(0.02, 0.1) * weather - random.uniform(0.1, 0.6) * sun * clouds
        for at in random.uniform(-days + 2, -2, random.poisson(1.5)):
            size_db = random.uniform(0.4, 2) * (1 if random.random() < 0.4 else -1)
            margin -= size_db * np.clip((at - day) / random.uniform(0.01, 0.12), 0, 1)
        for at in random.integers(bins, size=random.poisson(1)):
            margin[at : at + random.integers(1, 24)] -= random.uniform(0.5, 4)
        margin = np.round(margin + random.uniform(0.02, 0.1) * random.standard_t(3, bins), 1)
        margin[random.random(bins) < random.uniform(0, 0.1)] = np.nan
        for at in random.integers(bins, size=random.poisson(2)):
            margin[at : at + int(random.exponential(1.5 * BINS_A_DAY))] = np.nan
        margins.append(margin)
        truth.append(days_left)
    return np.array(margins, np.float32), np.array(truth)


def seasons(random, paths, days=56):
    """Wear that comes in random daily amounts and may quicken, under the temperature of a year.

    The temperature has seasons, fronts that pass, and sunny days. Weekends carry other traffic. Gaps come in bursts,
    planned work falls in them at night, and a third of the receivers report in steps of 0.2 dB.
    """
    rows, truth = [], []
    for path in range(paths):
        left = random.uniform(21, 140) if path % 2 else np.inf
        whole = np.arange(days + 142)
        pace = random.gamma(20, 1 / 20, len(whole)) * (1 + random.choice([0, 0, 0.004, 0.01]) * whole)
        wear = pace.cumsum() * random.uniform(0.4, 1.6) / 30 * (path % 2)
        time = np.arange(days * BINS_A_DAY) / BINS_A_DAY
        end_db = np.interp(days + left, whole, wear) if path % 2 else random.uniform(1.5, 7)
        fronts = np.convolve(random.normal(0, 2.5, days + 5), np.hanning(7)[1:-1], "valid")
        celsius = 8 * np.cos(2 * np.pi * (time / 365 + random.random())) + np.interp(time, whole[: days + 1], fronts)
        celsius += random.uniform(3, 7) * np.abs(np.sin(np.pi * (time + random.random()))) ** 3
        margin = end_db - np.interp(time, whole, wear) - random.uniform(0.005, 0.03) * (celsius - celsius[-700:].mean())
        margin += random.choice([0, 0, 0.15]) * (((time + random.integers(7)) % 7 >= 5) - 2 / 7)
        missing = np.zeros(len(time), bool)
        for night in random.choice(np.arange(3, days - 3), random.integers(1, 4), replace=False) * BINS_A_DAY:
            margin[:night] += random.normal(0, 0.4) + random.choice([-0.6, 0.6])
            missing[night : night + random.integers(0, 16)] = True
        missing |= np.repeat(random.random(days * 4) < 0.06, BINS_A_DAY // 4)
        resolution = random.choice([0.1, 0.1, 0.2])
        margin = np.round((margin + random.laplace(0, 0.05, len(time))) / resolution) * resolution
        rows.append(np.where(missing, np.nan, margin))
        truth.append(left)
    return np.array(rows, np.float32), np.array(truth)
