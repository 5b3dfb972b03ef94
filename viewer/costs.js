// Weights summed by call, function and line.
import { stackFunction } from './data.js';
import { weighStacks } from './weights.js';

/** @typedef {{self: number, total: number}} Cost */

/** @param {import('./data.js').Tree} tree @param {Float64Array} self */
function withTotals(tree, self) {
  const total = self.slice();
  for (let node = total.length - 1; node > 0; node--) total[tree.parent[node]] += total[node];
  return { tree, self, total };
}

/**
 * Sums nodes by key. A sample counts once in a total, however often its stack has that key.
 * @param {ReturnType<typeof withTotals>} weighed
 * @param {(node: number) => number} keyOf Negative for none.
 */
function sumByKey({ tree, self, total }, keyOf) {
  /** @type {Map<number, Cost & {open: number}>} */
  const sums = new Map();
  /** @type {({open: number} | undefined)[]} */
  const path = [];
  for (let node = tree.firstChild[0]; node;) {
    const key = total[node] ? keyOf(node) : -1;
    let sum = key >= 0 ? sums.get(key) : undefined;
    if (key >= 0 && !sum) sums.set(key, sum = { self: 0, total: 0, open: 0 });
    if (sum) sum.self += self[node];
    if (sum && !sum.open++) sum.total += total[node];
    path.push(sum);
    let next = total[node] ? tree.firstChild[node] : 0;
    for (; !next && node; node = tree.parent[node]) {
      const left = path.pop();
      if (left) left.open--;
      next = tree.nextSibling[node];
    }
    node = next;
  }
  return /** @type {Map<number, Cost>} */ (sums);
}

export class Costs {
  /**
   * @param {import('./data.js').Data} data
   * @param {import('./weights.js').Filter} filter
   * @param {string} metric
   */
  constructor(data, filter, metric) {
    const { self, samples } = weighStacks(data, filter, metric);
    const selfByCall = new Float64Array(data.calls.count);
    data.stacks.call.forEach((call, stack) => { selfByCall[call] += self[stack]; });
    this.data = data;
    this.samples = samples;
    this.stacks = withTotals(data.stacks, self);
    this.calls = withTotals(data.calls, selfByCall);
    this.total = this.calls.total[0];
    this.functions = sumByKey(this.calls, (call) => data.calls.function[call]);
  }

  /** By function. 0 is the root. @param {number} callee */
  callers(callee) {
    const { function: functionOf, parent } = this.data.calls;
    return sumByKey(this.calls, (call) =>
      (functionOf[call] === callee ? functionOf[parent[call]] : -1));
  }

  /** @param {number} caller */
  callees(caller) {
    const { function: functionOf, parent } = this.data.calls;
    return sumByKey(this.calls, (call) =>
      (functionOf[parent[call]] === caller ? functionOf[call] : -1));
  }

  /** The weight of the stacks with any of these functions. @param {Uint8Array} matches */
  matched(matches) {
    const keyOf = (/** @type {number} */ call) => matches[this.data.calls.function[call]] - 1;
    return sumByKey(this.calls, keyOf).get(0)?.total ?? 0;
  }

  /** The files that hold lines of a function. @param {number} id */
  files(id) {
    const { data } = this, { file, line } = data.stacks;
    return sumByKey(this.stacks, (stack) =>
      (stackFunction(data, stack) === id && line[stack] ? file[stack] : -1));
  }

  /** @param {number} id A function. @param {number} inFile */
  lines(id, inFile) {
    const { data } = this, { file, line } = data.stacks;
    return sumByKey(this.stacks, (stack) =>
      (stackFunction(data, stack) === id && line[stack] && file[stack] === inFile
        ? line[stack] : -1));
  }
}
