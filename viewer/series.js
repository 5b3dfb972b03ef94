// Marks gathered by name: the instances of a zone, frame or span, and the values of a counter.
import { stackFunction, ZONE_DROPPED, ZONE_FINISHED } from './data.js';
import { zoneClock } from './weights.js';

/**
 * @typedef {import('./data.js').Data} Data
 * @typedef {import('./weights.js').Filter} Filter
 *
 * @typedef {object} Series
 * @property {string} name
 * @property {'frame' | 'span' | 'zone'} kind
 * @property {number} id The function of a zone.
 * @property {number} count With those that never finished, which the lists leave out.
 * @property {number[]} begin
 * @property {number[]} end
 * @property {number[]} length Without a zone's pauses.
 *
 * @typedef {{name: string, isCounter: boolean, time: number[], value: number[]}} Points
 */

/**
 * @template Key, Value
 * @param {Map<Key, Value>} map @param {Key} key @param {() => Value} make
 */
export function getOrAdd(map, key, make) {
  let value = map.get(key);
  if (value === undefined) map.set(key, value = make());
  return value;
}

/** @param {string} name @param {Series['kind']} kind @returns {Series} */
function emptySeries(name, kind, id = 0) {
  return { name, kind, id, count: 0, begin: [], end: [], length: [] };
}

/** @param {Series} series @param {number} begin @param {number} end */
function addInstance(series, begin, end, paused = 0) {
  series.begin.push(begin);
  series.end.push(end);
  series.length.push(end - begin - paused);
}

/**
 * A frame is selected by its end, and a span by its beginning.
 * @param {Data} data @param {Filter} filter @param {'frame' | 'span'} kind
 */
export function intervalSeries(data, filter, kind) {
  /** @type {Map<number, Series>} */
  const all = new Map();
  for (const thread of filter.threads) {
    const { count, begin, end, name, context } = kind === 'frame' ? thread.frames : thread.spans;
    for (let i = 0; i < count; i++) {
      const time = kind === 'frame' ? end[i] : begin[i];
      // A range that starts where a frame ends has none of it.
      const early = kind === 'frame' && begin[i] < time ? time <= filter.from : time < filter.from;
      if (early || time > filter.to || !filter.contexts[context[i]]) continue;
      const series = getOrAdd(all, name[i], () => emptySeries(data.names[name[i]], kind));
      series.count++;
      addInstance(series, begin[i], end[i]);
    }
  }
  return [...all.values()];
}

/** A zone counts if any of it passes. @param {Data} data @param {Filter} filter */
export function zoneSeries(data, filter) {
  /** @type {Map<number, Series>} */
  const all = new Map();
  for (const thread of filter.threads) {
    const { count, begin, end, paused, stack, context, ending, selected } = thread.zones;
    const clock = zoneClock(thread, filter);
    for (let i = 0; i < count && begin[i] <= filter.to; i++) {
      if (end[i] < filter.from || !selected[i] || ending[i] === ZONE_DROPPED) continue;
      const beginsInside = begin[i] >= filter.from && filter.contexts[context[i]];
      if (!beginsInside && !(clock && clock(begin[i]) < clock(end[i]))) continue;
      const id = stackFunction(data, stack[i]);
      const series = getOrAdd(all, id, () => emptySeries(data.functions.label[id], 'zone', id));
      series.count++;
      if (ending[i] === ZONE_FINISHED) addInstance(series, begin[i], end[i], paused[i]);
    }
  }
  return [...all.values()];
}

/** Counters and instant marks, each in order of time. @param {Data} data @param {Filter} filter */
export function pointSeries(data, filter) {
  /** @type {Map<string, Points>} */
  const all = new Map();
  const manyProcesses = new Set(data.threads.map(({ process }) => process)).size > 1;
  for (const { points, process, pid } of filter.threads) {
    for (let i = 0; i < points.count; i++) {
      const time = points.time[i], isCounter = Boolean(points.isCounter[i]);
      if (time < filter.from || time > filter.to || !filter.contexts[points.context[i]]) continue;
      const key = `${points.name[i]} ${isCounter && process}`;
      const name = data.names[points.name[i]] + (isCounter && manyProcesses ? ` (${pid})` : '');
      const series = getOrAdd(all, key, () => ({ name, isCounter, time: [], value: [] }));
      series.time.push(time);
      series.value.push(points.value[i]);
    }
  }
  return [...all.values()].map(({ time, value, ...rest }) => {
    const order = [...time.keys()].sort((a, b) => time[a] - time[b]);
    return { ...rest, time: order.map((i) => time[i]), value: order.map((i) => value[i]) };
  });
}

/** Percentile q of n lengths has the index floor(q * n). @param {number[]} lengths */
export function percentiles(lengths) {
  const sorted = Float64Array.from(lengths).sort();
  const at = (/** @type {number} */ percent) =>
    sorted[Math.min(Math.floor(percent * sorted.length / 100), sorted.length - 1)] ?? NaN;
  return { p50: at(50), p90: at(90), p99: at(99), max: at(100) };
}
