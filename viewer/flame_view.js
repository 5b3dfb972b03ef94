// The flame graph, with its root at the top.
import { byId, fitText, ScrollCanvas, showTip } from './dom.js';
import { describeFunction } from './details_view.js';
import { FlameBox, layOutFlame } from './flame_tree.js';
import { formatShare } from './format.js';
import { memo } from './state.js';

const FLAME_ROW = 20;

/** @param {FlameBox} box */
const pathIds = (box) => box.path.map(({ id }) => id);

export class FlameView {
  /** @param {import('./state.js').State} state
   * @param {() => import('./colors.js').Palette} palette */
  constructor(state, palette) {
    this.state = state;
    this.palette = palette;
    this.bottomUp = false;
    // Paths of functions, which stay meaningful when the filters change.
    /** @type {number[]} */
    this.zoomPath = [];
    /** @type {number[] | null} */
    this.cursorPath = null;
    /** @type {import('./flame_tree.js').PlacedBox[]} */
    this.placed = [];
    this.memos = { root: memo(), layout: memo() };
    this.surface = new ScrollCanvas(byId('flame'), () => this.paint());
    this.listen();
  }

  listen() {
    const { box, canvas } = this.surface;
    canvas.onpointermove = (event) => {
      const found = this.boxAt(event);
      canvas.style.cursor = found ? 'pointer' : '';
      showTip(found && this.describe(found), event);
    };
    canvas.onclick = (event) => {
      const found = this.boxAt(event);
      if (found) this.moveTo(found, true);
    };
    box.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !this.takeKey(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
    };
    byId('top-down').onclick = () => this.turn(false);
    byId('bottom-up').onclick = () => this.turn(true);
    byId('flame-reset').onclick = () => this.moveTo(this.root, true);
  }

  get root() {
    const { costs } = this.state;
    return this.memos.root([costs, this.bottomUp], () => new FlameBox(costs, this.bottomUp));
  }

  /** @param {boolean} bottomUp */
  turn(bottomUp) {
    Object.assign(this, { bottomUp, zoomPath: [], cursorPath: null });
    byId('top-down').ariaPressed = String(!bottomUp);
    byId('bottom-up').ariaPressed = String(bottomUp);
    this.paint();
  }

  /** @param {FlameBox} box @param {boolean} zoom */
  moveTo(box, zoom) {
    this.cursorPath = pathIds(box);
    if (zoom || !this.placed.some((each) => each.box === box)) this.zoomPath = this.cursorPath;
    const { title, lines } = this.describe(box);
    byId('spoken').textContent = `${title}, ${lines[0]}`;
    this.state.choose({ selected: box.id });
    const scroller = this.surface.box, top = box.depth * FLAME_ROW;
    const shownAt = top - scroller.scrollTop;
    if (shownAt < 0 || shownAt + 2 * FLAME_ROW > scroller.clientHeight) {
      scroller.scrollTop = top - scroller.clientHeight / 3;
    }
  }

  /** @param {string} key @returns {boolean} Whether it meant something. */
  takeKey(key) {
    const at = this.root.follow(this.cursorPath ?? this.zoomPath);
    const row = this.placed.filter(({ box }) => box.depth === at.depth).map(({ box }) => box);
    /** @type {Record<string, FlameBox | undefined | null>} */
    const moves = {
      ArrowUp: at.parent,
      ArrowDown: at.children[0],
      ArrowLeft: row[row.indexOf(at) - 1],
      ArrowRight: row[row.indexOf(at) + 1],
    };
    if (key === 'Enter') this.moveTo(at, true);
    else if (key === 'Escape' && this.zoomPath.length) this.moveTo(this.root, true);
    else if (key in moves) this.moveTo(moves[key] ?? at, false);
    else return false;
    return true;
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const { x, y } = this.surface.locate(event), depth = Math.floor(y / FLAME_ROW);
    return this.placed.find((each) =>
      each.box.depth === depth && x >= each.x && x < each.x + each.width)?.box ?? null;
  }

  /** @param {FlameBox} box @returns {import('./dom.js').Tip} */
  describe(box) {
    const { state } = this, { total, calls } = state.costs;
    const amount = (/** @type {number} */ part) =>
      `${state.format(part)} (${formatShare(part, total)})`;
    const self = this.bottomUp ? '' : `, self ${amount(calls.self[box.calls[0]])}`;
    return {
      title: state.data.functions.label[box.id] + (box.inlined ? ' (inlined)' : ''),
      lines: [amount(box.total) + self, describeFunction(state.data, box.id)],
    };
  }

  paint() {
    const { state, surface } = this, palette = this.palette(), width = surface.box.clientWidth;
    const zoomed = this.root.follow(this.zoomPath);
    this.placed = this.memos.layout([zoomed, width], () =>
      (zoomed.total ? layOutFlame(zoomed, width) : []));
    byId('flame-reset').hidden = !zoomed.parent;
    byId('flame-empty').hidden = zoomed.total > 0;
    const rows = this.placed.reduce((most, { box }) => Math.max(most, box.depth + 1), 0);
    const pen = surface.begin(rows * FLAME_ROW), { scrollTop, clientHeight } = surface.box;
    const cursor = this.cursorPath && this.root.follow(this.cursorPath);
    const { matches } = state, upright = pen.font;
    for (const { box, x, width: room } of this.placed) {
      const y = box.depth * FLAME_ROW, inner = room > 2 ? room - 1 : room;
      if (y + FLAME_ROW < scrollTop || y > scrollTop + clientHeight) continue;
      const found = matches?.[box.id], dimmed = box.depth < zoomed.depth || (matches && !found);
      pen.globalAlpha = dimmed ? 0.4 : 1;
      pen.fillStyle = found ? palette.match : palette.ofFunction(box.id);
      pen.fillRect(x, y, inner, FLAME_ROW - 1);
      pen.globalAlpha = dimmed ? 0.75 : 1;
      if (room > 24) {
        pen.fillStyle = palette.text;
        pen.font = box.inlined ? `italic ${upright}` : upright;
        const label = state.data.functions.label[box.id], amount = state.format(box.total);
        const both = `${label}  ·  ${amount}`, fits = pen.measureText(both).width < room - 10;
        fitText(pen, fits ? both : label, x + 5, y + FLAME_ROW / 2, room - 9);
      }
      if (box.id && box.id === state.chosen.selected || box === cursor) {
        pen.globalAlpha = 1;
        pen.lineWidth = box === cursor ? 2 : 1;
        pen.strokeStyle = palette.text;
        const edge = pen.lineWidth / 2;
        pen.strokeRect(x + edge, y + edge, Math.max(inner - 2 * edge, 0), FLAME_ROW - 1 - 2 * edge);
      }
    }
  }
}
