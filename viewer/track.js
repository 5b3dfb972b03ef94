// What the rows of the timeline have in common.
import { firstWhere } from './data.js';
import { fitText } from './dom.js';

/**
 * @typedef {object} Scene
 * @property {CanvasRenderingContext2D} pen With its origin at the track's top left.
 * @property {import('./colors.js').Palette} palette
 * @property {Scale} scale
 *
 * @typedef {import('./dom.js').Tip & {range?: import('./state.js').TimeRange, id?: number}} Hit
 *   A click selects its function, or else its range.
 *
 * @typedef {object} Track
 * @property {string} label
 * @property {string} [detail] A second line of the label.
 * @property {number} height
 * @property {boolean} [continues] It belongs to the track before it.
 * @property {() => void} [toggle] For a click on the label.
 * @property {(scene: Scene) => void} paint
 * @property {(scale: Scale, x: number, y: number) => Hit | null} hit
 *
 * @typedef {object} Lane Periods that follow one another.
 * @property {number} count
 * @property {(index: number) => number} begin
 * @property {(index: number) => number} end
 */

export const LANE_HEIGHT = 18;

/** The visible times, spread over pixels. */
export class Scale {
  /** @param {number} from @param {number} to @param {number} width */
  constructor(from, to, width) {
    this.from = from;
    this.to = to;
    this.width = width;
    this.perPixel = (to - from) / width;
  }

  /** @param {number} time */
  x(time) { return (time - this.from) / this.perPixel; }

  /** @param {number} x */
  time(x) { return this.from + x * this.perPixel; }

  /** Kept just outside the picture. @param {number} time */
  near(time) { return Math.min(Math.max(this.x(time), -2), this.width + 2); }
}

/**
 * @param {Scene} scene @param {number} left @param {number} right @param {number} y
 * @param {[color: string, label: string]} look
 */
export function paintBar({ pen, palette }, left, right, y, [color, label]) {
  const width = right - left;
  pen.fillStyle = color;
  pen.fillRect(left, y, width > 3 ? width - 1 : Math.max(width, 1), LANE_HEIGHT - 1);
  pen.fillStyle = palette.text;
  const start = Math.max(left, 0);
  fitText(pen, label, start + 4, y + LANE_HEIGHT / 2, right - start - 7);
}

/**
 * Takes time for each pixel, however many periods there are.
 * @param {Scene} scene @param {Lane} lane @param {number} y
 * @param {(index: number) => [color: string, label: string]} look
 */
export function paintLane(scene, { count, begin, end }, y, look) {
  const { scale } = scene;
  let index = firstWhere(count, (at) => end(at) >= scale.from);
  while (index < count && begin(index) <= scale.to) {
    const left = scale.near(begin(index)), right = scale.near(end(index));
    paintBar(scene, left, right, y, look(index));
    const covered = scale.time(Math.max(right, left + 1));
    index = Math.max(index + 1, firstWhere(count, (at) => end(at) > covered));
  }
}

/** The period under a pixel, or one just beside it, or -1.
 * @param {Scale} scale @param {Lane} lane @param {number} x */
export function findInLane(scale, { count, begin, end }, x) {
  for (const slack of [0, 2]) {
    const index = firstWhere(count, (at) => end(at) >= scale.time(x - slack));
    if (index < count && begin(index) <= scale.time(x + slack)) return index;
  }
  return -1;
}

/** @param {ArrayLike<number>} indexes
 * @param {{begin: ArrayLike<number>, end: ArrayLike<number>}} periods @returns {Lane} */
export function laneOf(indexes, { begin, end }) {
  return {
    count: indexes.length,
    begin: (at) => begin[indexes[at]],
    end: (at) => end[indexes[at]],
  };
}
