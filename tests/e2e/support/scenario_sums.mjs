// A scenario's figures, worked out from raw replies and without any of Hotwick's code.

export const fixed = (value, digits = 2) => Number(value.toFixed(digits));
export const sum = (values) => values.reduce((a, b) => a + b, 0);
const rising = (values) => [...values].sort((a, b) => a - b);

export const holds = (windows, from, to = from) =>
  windows.some(({ t0, t1 }) => from >= t0 && to <= t1);

/** Windows that are read in turn overlap a little. */
export const distinct = (items, keyOf) => [...new Map(items.map((x) => [keyOf(x), x])).values()];

/** @param {number[]} lengths In milliseconds. */
export function phase(lengths) {
  const sorted = rising(lengths);
  const n = sorted.length;
  const at = (q) => fixed(sorted[Math.min(n - 1, Math.floor(q * n))]);
  if (!n) return null;
  return {
    n, mean: fixed(sum(sorted) / n), p50: at(0.5), p90: at(0.9), p95: at(0.95), p99: at(0.99),
    max: at(1),
  };
}

export function jank({ ui = [], raster = [], shaders = [] }, budgets = {}) {
  const result = { shaderCompiles: shaders.length, shaderCompileMs: fixed(sum(rising(shaders))) };
  for (const [role, lengths] of Object.entries({ ui, raster })) {
    result[`${role}Frames`] = lengths.length;
    for (const [key, ms] of Object.entries({ '16_7': 16.7, 33: 33.4, ...budgets })) {
      result[`${role}Over${key}`] = lengths.filter((length) => length > ms).length;
    }
  }
  return result;
}

/** The lengths in milliseconds of the trace events of one name that lie in a window. */
export function lengthsOf(events, name, windows, [begin, end] = 'BE') {
  const [lengths, open] = [[], {}];
  for (const event of events.filter((each) => each.name === name)) {
    const stack = (open[[event.pid, event.tid, event.id]] ??= []);
    if (event.ph === begin) stack.push(event.ts);
    const from = event.ph === end ? stack.pop() : undefined;
    if (holds(windows, from, event.ts)) lengths.push((event.ts - from) / 1000);
  }
  return lengths;
}

/** @param {string[][]} stacks Labels, leaf first, in order of time. */
export function topFunctions(stacks) {
  function rank(labelsOf) {
    const counts = new Map();
    for (const fn of stacks.flatMap(labelsOf)) counts.set(fn, (counts.get(fn) ?? 0) + 1);
    return [...counts].sort((a, b) => b[1] - a[1]).slice(0, 40).map(([fn, samples]) =>
      ({ fn, samples, pctOfSamples: fixed(100 * samples / stacks.length) }));
  }
  return { self: rank((stack) => stack.slice(0, 1)), total: rank((stack) => [...new Set(stack)]) };
}

function dartLabel({ name, owner, location }) {
  const prefix = owner?.name ?? owner?.class?.name;
  const uri = location?.script?.uri ?? owner?.location?.script?.uri ?? '';
  return `${prefix ? `${prefix}.` : ''}${name}  [${uri.replace(/^package:/, '')}]`;
}

export function dartCpu(proxy, id, windows) {
  const replies = proxy.of('getCpuSamples')
    .filter(({ params, result, error }) => params.isolateId === id && !error && result.samples)
    .map(({ result }) => result);
  // Of a sample that came twice, the first telling counts.
  const samples = distinct(replies.reverse().flatMap(({ samples: own, functions }) => {
    const labels = functions.map((entry) => dartLabel(entry.function));
    return own.map((sample) => ({ ...sample, stack: sample.stack.map((index) => labels[index]) }));
  }), ({ timestamp }) => timestamp)
    .filter(({ timestamp }) => holds(windows, timestamp)).sort((a, b) => a.timestamp - b.timestamp);
  const [{ samplePeriod }] = replies;
  return {
    sampleCount: samples.length,
    samplePeriodUs: samplePeriod,
    busyMsApprox: fixed(samples.length * samplePeriod / 1000, 1),
    ...topFunctions(samples.map(({ stack }) => stack)),
  };
}

/** Each event once: a reply may repeat what the one before it ended with. */
export function dartEvents(proxy) {
  let until = 0;
  return proxy.of('getVMTimeline').flatMap(({ params, result }) => {
    const from = until;
    until = params.timeOriginMicros + params.timeExtentMicros;
    return result.traceEvents.filter(({ ts }) => ts > from && ts <= until);
  }).sort((a, b) => a.ts - b.ts);
}

/** From the allocation profiles just before and after the readings of the clock. */
export function dartHeap(proxy, windows) {
  const placeOf = (time) => proxy.calls.findIndex(({ result }) => result?.timestamp === time);
  const isHeap = ({ method }) => method === 'getAllocationProfile';
  const pairs = windows.map(({ t0, t1 }) => [proxy.calls.slice(0, placeOf(t0)).findLast(isHeap),
    proxy.calls.slice(placeOf(t1)).find(isHeap)].map(({ result }) => result));
  const indexed = pairs.map((pair) =>
    pair.map(({ members }) => new Map(members.map((member) => [member.class.id, member]))));
  const change = (id, key) => sum(indexed.map(([before, after]) =>
    (after.get(id)?.[key] ?? 0) - (before.get(id)?.[key] ?? 0)));
  const [, last] = pairs.at(-1);
  const rows = last.members.map((member) => ({
    cls: member.class.name,
    instances: member.accumulatedSize > 0 ? member.instancesAccumulated : member.instancesCurrent,
    bytesAccum: member.accumulatedSize,
    instancesChange: change(member.class.id, 'instancesCurrent'),
    bytesChange: change(member.class.id, 'bytesCurrent'),
  }));
  const top = (sizeOf) => rows.filter(sizeOf).sort((a, b) => sizeOf(b) - sizeOf(a)).slice(0, 25);
  return {
    newSpace: last.memoryUsage,
    bytesAccumIs: 'snapshot',
    topClasses: top((row) => row.bytesAccum),
    topChanges: top((row) => Math.abs(row.bytesChange))
      .map(({ cls, instancesChange, bytesChange }) => ({ cls, instancesChange, bytesChange })),
  };
}

/** A V8 sample lasts until the next, and counts where it ends. Stacks are leaf first. */
export function v8Samples({ nodes, samples, timeDeltas, startTime, endTime }, labelOf) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const parents = new Map(nodes.flatMap((node) => (node.children ?? []).map((id) => [id, node])));
  const stackOf = (node) =>
    (parents.has(node.id) ? [labelOf(node.callFrame), ...stackOf(parents.get(node.id))] : []);
  let time = startTime;
  const points = samples.map((id, i) => ({ node: byId.get(id), from: time += timeDeltas[i] }))
    .sort((a, b) => a.from - b.from);
  const gaps = points.slice(1).map(({ from }, i) => from - points[i].from);
  // The last lasts until the end, but no longer than any other.
  gaps.push(Math.max(0,
    Math.min(endTime - points.at(-1)?.from, gaps.length ? Math.max(...gaps) : Infinity)));
  return points.map((point, i) => ({ ...point, to: point.from + gaps[i] }))
    .filter(({ node }) => node.callFrame.functionName !== '(idle)')
    .map(({ node, from, to }) => ({ stack: stackOf(node), us: to - from, to }));
}
