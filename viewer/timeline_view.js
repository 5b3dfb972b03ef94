// The timeline: its axis, the order of its tracks, zooming, and the choice of a range.
import { counterTrack, heapTrack, instanceRange, lengthTrack, spanTrack } from './chart_tracks.js';
import { SAMPLE_UNSEEN, threadLabel } from './data.js';
import { byId, fitText, ScrollCanvas, showTip } from './dom.js';
import { formatDuration, formatInstant } from './format.js';
import { intervalSeries, pointSeries, zoneSeries } from './series.js';
import { memo } from './state.js';
import { threadTracks } from './thread_tracks.js';
import { Scale } from './track.js';

const GUTTER = 168, AXIS_HEIGHT = 22, SHORTEST_VIEW_NS = 100, LEAST_DRAG = 4;
const LEADING_THREADS = 3; // The rest come after the counters and spans.

/** @param {import('./data.js').Thread} thread */
function busyTime({ samples: { weight, kind } }) {
  let sum = 0;
  for (let i = 0; i < weight.length; i++) sum += kind[i] < SAMPLE_UNSEEN ? weight[i] : 0;
  return sum;
}

export class TimelineView {
  /** @param {import('./state.js').State} state
   * @param {() => import('./colors.js').Palette} palette */
  constructor(state, palette) {
    this.state = state;
    this.palette = palette;
    this.whole = { from: state.data.from, to: Math.max(state.data.to, state.data.from + 1) };
    this.view = this.whole;
    /** @type {{x: number, range: import('./state.js').TimeRange | null} | null} */
    this.drag = null;
    /** @type {import('./data.js').Thread[]} */
    this.opened = [];
    this.slowRank = -1;
    this.memos = { charts: memo(), others: memo(), tracks: memo(), order: memo() };
    this.surface = new ScrollCanvas(byId('timeline'), () => this.paint());
    this.listen();
  }

  /** Whatever the reader has asked a chart of, and then the frames. */
  get charts() {
    const { data, scope, chosen: { charted } } = this.state;
    return this.memos.charts([scope, charted], () => {
      this.slowRank = -1;
      const frames = intervalSeries(data, scope, 'frame');
      const ofKind = charted?.kind === 'zone' ? zoneSeries(data, scope)
        : charted?.kind === 'span' ? intervalSeries(data, scope, 'span') : frames;
      return [...new Set([...ofKind.filter(({ name }) => name === charted?.name), ...frames])]
        .filter(({ length }) => length.length)
        .map((series) => ({ series, track: lengthTrack(series) }));
    });
  }

  /** @returns {import('./track.js').Track[]} */
  get tracks() {
    const { state, charts } = this, { data, scope } = state;
    const others = this.memos.others([scope], () => [
      ...pointSeries(data, scope).filter(({ isCounter }) => isCounter).map(counterTrack),
      ...data.heapTimed && scope.threads.some(({ allocations }) => allocations.count)
        ? [heapTrack(scope)] : [],
      ...intervalSeries(data, scope, 'span').map(spanTrack),
    ]);
    const threads = this.memos.order([scope], () => scope.threads
      .map((thread) => ({ thread, busy: busyTime(thread) }))
      .filter(({ thread, busy }) => busy || thread.spells.count || thread.tid)
      .sort((a, b) => b.thread.frames.count - a.thread.frames.count || b.busy - a.busy)
      .map(({ thread }) => thread));
    const tracksOf = (/** @type {import('./data.js').Thread} */ thread) =>
      threadTracks(state, thread, this.opened.includes(thread), () => this.toggle(thread));
    return this.memos.tracks([charts, this.opened], () => [
      ...charts.map(({ track }) => track),
      ...threads.slice(0, LEADING_THREADS).flatMap(tracksOf),
      ...others,
      ...threads.slice(LEADING_THREADS).flatMap(tracksOf),
    ]);
  }

  /** @param {import('./data.js').Thread} thread */
  toggle(thread) {
    const rest = this.opened.filter((each) => each !== thread);
    this.opened = rest.length < this.opened.length ? rest : [...rest, thread];
    byId('spoken').textContent = `Stacks of ${threadLabel(thread)}`;
    this.paint();
  }

  get scale() {
    const width = Math.max(this.surface.box.clientWidth - GUTTER, 1);
    return new Scale(this.view.from, this.view.to, width);
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    const { whole } = this;
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW_NS), whole.to - whole.from);
    const start = Math.min(Math.max((from + to - length) / 2, whole.from), whole.to - length);
    this.view = { from: start, to: start + length };
    this.surface.repaintSoon();
  }

  /** @param {number} factor @param {number} [fixed] The instant that stays in place. */
  zoom(factor, fixed = (this.view.from + this.view.to) / 2) {
    this.show(fixed - (fixed - this.view.from) * factor, fixed + (this.view.to - fixed) * factor);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const shift = pixels * this.scale.perPixel;
    this.show(this.view.from + shift, this.view.to + shift);
  }

  zoomToRange() {
    const { from, to } = this.state.chosen.range ?? this.whole;
    this.show(from - (to - from) / 4, to + (to - from) / 4);
  }

  /** Selects the next or previous of the first chart's instances, slowest first.
   * @param {number} step */
  stepThroughSlowest(step) {
    const series = this.charts[0]?.series;
    if (!series) return;
    const order = [...series.length.keys()].sort((a, b) => series.length[b] - series.length[a]);
    this.slowRank = Math.min(Math.max(this.slowRank + step, 0), order.length - 1);
    const range = instanceRange(series, order[this.slowRank]);
    const { scale } = this;
    if (range.to < scale.from || range.from > scale.to) {
      this.pan(scale.x(range.from) - scale.width / 4);
    }
    this.state.choose({ range });
  }

  /** @param {MouseEvent} event */
  pointAt(event) {
    const { x, y } = this.surface.locate(event);
    let top = AXIS_HEIGHT;
    const onAxis = y - this.surface.box.scrollTop < AXIS_HEIGHT;
    const track = onAxis ? undefined : this.tracks.find(({ height }) => (top += height) > y);
    const hit = track && x >= GUTTER
      ? track.hit(this.scale, x - GUTTER, y - top + track.height) : null;
    return { x: x - GUTTER, track, hit };
  }

  /** @param {PointerEvent} event */
  movePointer(event) {
    const { drag, scale } = this;
    if (!drag) {
      const { x, track, hit } = this.pointAt(event);
      const clickable = x < 0 ? track?.toggle : hit?.range;
      this.surface.canvas.style.cursor = clickable ? 'pointer' : x < 0 ? '' : 'crosshair';
      const detail = track?.detail ?? '';
      const label = track
        && { title: track.label, lines: [track.toggle ? 'Click for its stacks' : detail] };
      showTip((x < 0 ? label : hit) ?? null, event);
      return;
    }
    const x = Math.min(Math.max(this.surface.locate(event).x - GUTTER, 0), scale.width);
    if (!drag.range && Math.abs(x - drag.x) < LEAST_DRAG) return;
    const [from, to] = [Math.min, Math.max].map((pick) => Math.round(scale.time(pick(x, drag.x))));
    drag.range = { from, to };
    showTip({ title: formatDuration(to - from), lines: [] }, event);
    this.surface.repaintSoon();
  }

  /** @param {PointerEvent} event */
  releasePointer(event) {
    const { drag } = this, { x, track, hit } = this.pointAt(event);
    this.drag = null;
    showTip(null);
    if (drag?.range) this.state.choose({ range: drag.range });
    else if (x < 0 && !event.button) track?.toggle?.();
    else if (drag && hit?.id) this.state.choose({ selected: hit.id });
    else if (drag) this.state.choose({ range: hit?.range ?? null });
  }

  listen() {
    const { canvas, box } = this.surface;
    canvas.onpointerdown = (event) => {
      const x = this.surface.locate(event).x - GUTTER;
      if (x < 0 || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = { x, range: null };
    };
    canvas.onpointermove = (event) => this.movePointer(event);
    canvas.onpointerup = (event) => this.releasePointer(event);
    canvas.onpointercancel = () => { this.drag = null; };
    canvas.ondblclick = (event) => this.pointAt(event).x >= 0 && this.zoomToRange();
    canvas.onwheel = (event) => {
      const { deltaX, deltaY } = event, x = Math.max(this.surface.locate(event).x - GUTTER, 0);
      if (event.ctrlKey || event.metaKey) {
        this.zoom(2 ** Math.min(Math.max(deltaY / 100, -0.6), 0.6), this.scale.time(x));
      } else if (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) this.pan(deltaX || deltaY);
      else return;
      event.preventDefault();
    };
    /** @type {Record<string, () => void>} */
    const keys = {
      '+': () => this.zoom(0.5),
      '=': () => this.zoom(0.5),
      '-': () => this.zoom(2),
      ArrowLeft: () => this.pan(-120),
      ArrowRight: () => this.pan(120),
      Enter: () => this.state.choose({ range: this.view }),
      s: () => this.tracks.find(({ toggle }) => toggle)?.toggle?.(),
    };
    box.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
      keys[event.key]();
      event.preventDefault();
    };
    byId('zoom-range').onclick = () => this.zoomToRange();
    byId('zoom-out').onclick = () => this.show(this.whole.from, this.whole.to);
  }

  /** @param {import('./track.js').Scene} scene @param {number} top @param {number} bottom */
  paintAxis({ pen, palette, scale }, top, bottom) {
    const least = 100 * scale.perPixel, power = 10 ** Math.floor(Math.log10(least));
    const step = Math.max(power * ([1, 2, 5].find((each) => each * power >= least) ?? 10), 1);
    pen.fillStyle = palette.panel;
    pen.fillRect(0, top, GUTTER + scale.width, AXIS_HEIGHT);
    for (let tick = Math.ceil(scale.from / step); tick * step <= scale.to; tick++) {
      const x = GUTTER + Math.round(scale.x(tick * step));
      pen.fillStyle = palette.faint;
      pen.fillText(formatInstant(tick * step, step), x + 4, top + AXIS_HEIGHT / 2 + 1);
      pen.globalAlpha = 0.16;
      pen.fillRect(x, top, 1, bottom - top);
      pen.globalAlpha = 1;
    }
  }

  /** Dims what the range leaves out.
   * @param {import('./track.js').Scene} scene @param {number} top @param {number} bottom */
  paintRange({ pen, palette, scale }, top, bottom) {
    const range = this.drag?.range ?? this.state.chosen.range;
    if (!range) return;
    const [left, right] = [range.from, range.to].map((time) =>
      Math.min(Math.max(scale.x(time), 0), scale.width));
    pen.fillStyle = palette.paper;
    pen.globalAlpha = 0.55;
    pen.fillRect(GUTTER, top + AXIS_HEIGHT, left, bottom - top);
    pen.fillRect(GUTTER + right, top + AXIS_HEIGHT, scale.width - right, bottom - top);
    pen.fillStyle = palette.accent;
    pen.globalAlpha = 0.25;
    pen.fillRect(GUTTER + left, top, right - left, AXIS_HEIGHT);
    pen.globalAlpha = 1;
    for (const x of [left - 1, right]) pen.fillRect(GUTTER + x, top, 1, bottom - top);
  }

  /** @param {import('./track.js').Scene} scene @param {import('./track.js').Track} track */
  paintTrack(scene, track) {
    const { pen, palette, scale } = scene, indent = track.continues ? 26 : 12;
    pen.fillStyle = palette.line;
    if (!track.continues) pen.fillRect(0, 0, GUTTER + scale.width, 1);
    pen.fillStyle = track.continues ? palette.faint : palette.text;
    fitText(pen, track.label, indent, track.continues ? 9 : 12, GUTTER - indent - 6);
    pen.fillStyle = palette.faint;
    if (track.height > 32) fitText(pen, track.detail ?? '', indent, 26, GUTTER - indent - 6);
    pen.translate(GUTTER, 0);
    pen.beginPath();
    pen.rect(0, 0, scale.width, track.height);
    pen.clip();
    track.paint(scene);
  }

  paint() {
    const { tracks, surface } = this;
    const height = tracks.reduce((sum, track) => sum + track.height, AXIS_HEIGHT);
    surface.content.style.height = `${height}px`; // A scroll bar may come, and change the scale.
    const pen = surface.begin(height), scene = { pen, palette: this.palette(), scale: this.scale };
    const top = Math.round(surface.box.scrollTop), bottom = top + surface.box.clientHeight;
    let y = AXIS_HEIGHT;
    for (const track of tracks) {
      if (y < bottom && y + track.height > top) {
        pen.save();
        pen.translate(0, y);
        this.paintTrack(scene, track);
        pen.restore();
      }
      y += track.height;
    }
    this.paintAxis(scene, top, bottom);
    this.paintRange(scene, top, bottom);
    byId('zoom-out').hidden = this.view.to - this.view.from >= this.whole.to - this.whole.from;
  }
}
