// The boxes of a flame graph. Children are worked out only for boxes that are wide enough to show.
import { getOrAdd } from './series.js';

export class FlameBox {
  /**
   * @param {import('./costs.js').Costs} costs
   * @param {boolean} bottomUp
   * @param {FlameBox | null} parent
   * @param {number} id A function.
   */
  constructor(costs, bottomUp, parent = null, id = 0) {
    this.costs = costs;
    this.bottomUp = bottomUp;
    this.parent = parent;
    this.id = id;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.total = parent ? 0 : costs.total;
    // The calls that it stands for, and bottom-up the weight that has come by way of each.
    /** @type {number[]} */
    this.calls = parent ? [] : [0];
    /** @type {number[]} */
    this.weights = [];
    /** @type {FlameBox[] | null} */
    this.known = null;
  }

  /** @param {(call: number, weight: number) => void} add */
  eachNextCall(add) {
    const { tree, self, total } = this.costs.calls;
    if (!this.bottomUp) {
      const first = tree.firstChild[this.calls[0]];
      for (let call = first; call; call = tree.nextSibling[call]) add(call, total[call]);
    } else if (this.parent) {
      this.calls.forEach((call, index) => add(tree.parent[call], this.weights[index]));
    } else {
      self.forEach((weight, call) => add(call, weight));
    }
  }

  /** The widest first. @returns {FlameBox[]} */
  get children() {
    if (this.known) return this.known;
    /** @type {Map<number, FlameBox>} */
    const boxes = new Map();
    this.eachNextCall((call, weight) => {
      if (!call || !weight) return;
      const id = this.costs.data.calls.function[call];
      const box = getOrAdd(boxes, id, () => new FlameBox(this.costs, this.bottomUp, this, id));
      box.total += weight;
      box.calls.push(call);
      box.weights.push(weight);
    });
    this.known = [...boxes.values()].sort((a, b) => b.total - a.total || a.id - b.id);
    return this.known;
  }

  get inlined() {
    return !this.bottomUp && Boolean(this.costs.data.calls.inlined[this.calls[0]]);
  }

  /** The boxes from below the root down to this one. */
  get path() {
    /** @type {FlameBox[]} */
    const boxes = [];
    for (let box = /** @type {FlameBox} */ (this); box.parent; box = box.parent) boxes.push(box);
    return boxes.reverse();
  }

  /** The box that these functions lead to, as far as they do. @param {number[]} ids */
  follow(ids) {
    let box = /** @type {FlameBox} */ (this);
    for (const id of ids) {
      const child = box.children.find((each) => each.id === id);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

/** @typedef {{box: FlameBox, x: number, width: number}} PlacedBox */

/** Stretches `zoomed`, and the boxes above it, over the whole width.
 * @param {FlameBox} zoomed @param {number} width @returns {PlacedBox[]} */
export function layOutFlame(zoomed, width) {
  const scale = width / zoomed.total, placed = [{ box: zoomed, x: 0, width }];
  for (const { box, x: left } of placed) {
    let x = left;
    for (const child of box.children) {
      if (child.total * scale < 0.5) break;
      placed.push({ box: child, x, width: child.total * scale });
      x += child.total * scale;
    }
  }
  for (let box = zoomed.parent; box; box = box.parent) placed.push({ box, x: 0, width });
  return placed;
}
