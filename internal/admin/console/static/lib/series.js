// This module keeps the samples that this tab has taken in the last few minutes.

/** @typedef {{ time: number, value: number }} Point */

export const longestSpan = 5 * 60_000;
// A rate is taken over at least this long, so that a burst does not make a graph jump.
const rateSpan = 2500;

/** @template T */
export class History {
  /** @type {{ time: number, sample: T }[]} */
  #samples = [];

  /** @param {T} sample @param {number} [time] */
  add(sample, time = Date.now()) {
    if (time <= (this.#samples.at(-1)?.time ?? 0)) return;
    this.#samples = [...this.#samples.filter((old) => old.time >= time - longestSpan), { time, sample }];
  }

  /** @param {(sample: T) => number} pick @returns {Point[]} */
  levels(pick) {
    return this.#samples.map(({ time, sample }) => ({ time, value: pick(sample) }));
  }

  /** How fast a counter rose, per second. A counter that fell has been reset. @param {(sample: T) => number} pick @returns {Point[]} */
  rates(pick) {
    const levels = this.levels(pick);
    let from = 0;
    return levels.slice(1).map(({ time, value }) => {
      while (time - levels[from + 1].time >= rateSpan) from++;
      return { time, value: Math.max(0, (1000 * (value - levels[from].value)) / (time - levels[from].time)) };
    });
  }

  /** @param {(sample: T) => number} pick */
  rate(pick) {
    return this.rates(pick).at(-1)?.value ?? 0;
  }
}
