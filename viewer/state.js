// What the reader has chosen, and what follows from it.
import { Costs } from './costs.js';
import { formatAmount } from './format.js';
import { availableMetrics } from './weights.js';

/**
 * @typedef {{from: number, to: number, label?: string}} TimeRange
 *
 * @typedef {object} Choices
 * @property {import('./weights.js').Metric} metric
 * @property {import('./data.js').Thread[]} threads
 * @property {string | null} isolate
 * @property {string | null} tag
 * @property {TimeRange | null} range
 * @property {string} search
 * @property {number} selected A function, or 0.
 * @property {string} tab
 * @property {{kind: string, name: string} | null} charted A zone or span with a chart of its own.
 * @property {boolean} dark
 */

/** Any part of a name in any case, or a /regular expression/. @param {string} search */
function matcher(search) {
  try {
    const [, pattern, flags] = search.match(/^\/(.+)\/(i?)$/) ?? [];
    const expression = pattern ? new RegExp(pattern, flags) : null;
    if (expression) return (/** @type {string} */ name) => expression.test(name);
  } catch { /* Then it is plain text. */ }
  const lower = search.toLowerCase();
  return (/** @type {string} */ name) => name.toLowerCase().includes(lower);
}

/** Computes again only when one of the inputs is another than last time. */
export function memo() {
  /** @type {unknown[] | null} */
  let last = null;
  /** @type {any} */
  let value;
  /** @template Value @param {unknown[]} inputs @param {() => Value} compute @returns {Value} */
  return (inputs, compute) => {
    if (!last || inputs.some((input, index) => input !== last?.[index])) value = compute();
    last = inputs;
    return value;
  };
}

export class State {
  /** @param {import('./data.js').Data} data */
  constructor(data) {
    this.data = data;
    this.metrics = availableMetrics(data);
    /** @type {Choices} */
    this.chosen = {
      metric: this.metrics.find(({ name }) => name === data.metric) ?? this.metrics[0],
      threads: data.threads, isolate: null, tag: null, range: null,
      search: '', selected: 0, tab: 'flame', charted: null,
      dark: matchMedia('(prefers-color-scheme: dark)').matches,
    };
    /** @type {(() => void)[]} */
    this.listeners = [];
    this.memos = { scope: memo(), filter: memo(), costs: memo(), matches: memo() };
  }

  /** @param {Partial<Choices>} changes */
  choose(changes) {
    Object.assign(this.chosen, changes);
    for (const listener of this.listeners) listener();
  }

  /** The filter without the range. @returns {import('./weights.js').Filter} */
  get scope() {
    const { threads, isolate, tag } = this.chosen, { contexts } = this.data;
    return this.memos.scope([threads, isolate, tag], () => ({
      threads,
      contexts: Uint8Array.from(contexts.isolate, (name, id) =>
        Number((isolate === null || name === isolate)
          && (tag === null || contexts.vmTag[id] === tag || contexts.userTag[id] === tag))),
      from: -Infinity,
      to: Number.MAX_VALUE,
    }));
  }

  /** @returns {import('./weights.js').Filter} */
  get filter() {
    const { scope } = this, { range } = this.chosen;
    return this.memos.filter([scope, range], () => ({ ...scope, ...range }));
  }

  get costs() {
    const { filter } = this, { name } = this.chosen.metric;
    return this.memos.costs([filter, name], () => new Costs(this.data, filter, name));
  }

  /** By function, whether it fits the search. Null without one. */
  get matches() {
    const { search } = this.chosen;
    return this.memos.matches([search], () => {
      const fits = matcher(search);
      return search
        ? Uint8Array.from(this.data.functions.label, (label, id) => Number(id > 0 && fits(label)))
        : null;
    });
  }

  /** The selected function, or else the one with the most self weight. 0 if there is none. */
  get focus() {
    const { functions } = this.costs;
    if (functions.has(this.chosen.selected)) return this.chosen.selected;
    let best = 0, most = 0;
    for (const [id, { self }] of functions) if (self > most) [best, most] = [id, self];
    return best;
  }

  /** @param {number} amount In the chosen metric. */
  format(amount) {
    return formatAmount(this.chosen.metric.unit, amount);
  }
}
