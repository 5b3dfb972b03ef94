// Building the page. Names from the profile only ever become text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text @param {() => void} onclick @param {string} [className] */
export function button(text, onclick, className = '') {
  return element('button', { type: 'button', className, onclick }, text);
}

/** @param {string} text */
export function emptyNote(text) {
  return element('p', { className: 'empty' }, text);
}

/** @typedef {{title: string, lines: string[]}} Tip */

/** @param {Tip | null} tip @param {{clientX: number, clientY: number}} [pointer] */
export function showTip(tip, pointer) {
  const box = byId('tip');
  box.hidden = !tip || !pointer;
  if (!tip || !pointer) return;
  box.replaceChildren(element('strong', {}, tip.title),
    ...tip.lines.filter(Boolean).map((line) => element('div', {}, line)));
  const below = pointer.clientY + 18;
  const fits = below + box.offsetHeight < innerHeight;
  const left = Math.min(pointer.clientX + 12, innerWidth - box.offsetWidth - 8);
  box.style.left = `${Math.max(4, left)}px`;
  box.style.top = `${fits ? below : Math.max(4, pointer.clientY - box.offsetHeight - 10)}px`;
}

/** A canvas that covers the visible part of a scrolling box, whose content may be of any height. */
export class ScrollCanvas {
  /** @param {HTMLElement} box @param {() => void} paint */
  constructor(box, paint) {
    this.box = box;
    this.canvas = element('canvas');
    this.content = element('div', {}, this.canvas);
    this.paint = paint;
    this.pending = false;
    this.paintedSize = '';
    box.append(this.content);
    box.addEventListener('scroll', () => this.repaintSoon());
    box.addEventListener('pointerleave', () => showTip(null));
    new ResizeObserver(() => this.paintedSize === this.size || this.repaintSoon()).observe(box);
  }

  get size() {
    return `${this.box.clientWidth} ${this.box.clientHeight} ${devicePixelRatio}`;
  }

  repaintSoon() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      if (this.box.clientWidth) this.paint();
    });
  }

  /** Clears it, and returns a context whose origin is the content's. @param {number} height */
  begin(height) {
    const { canvas, box } = this;
    this.content.style.height = `${height}px`;
    this.paintedSize = this.size;
    const width = box.clientWidth, shown = Math.min(box.clientHeight, height);
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(shown * devicePixelRatio);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${shown}px`;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(0, -Math.round(box.scrollTop));
    pen.font = `12px ${getComputedStyle(box).fontFamily}`;
    pen.textBaseline = 'middle';
    return pen;
  }

  /** Where an event is in the content. @param {MouseEvent} event */
  locate(event) {
    const { left, top } = this.box.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top + this.box.scrollTop };
  }
}

/**
 * Writes as much of the text as fits.
 * @param {CanvasRenderingContext2D} pen @param {string} text
 * @param {number} x @param {number} y @param {number} room
 */
export function fitText(pen, text, x, y, room) {
  if (room < 16) return;
  let shown = text.slice(0, room / 3);
  for (let width; (width = pen.measureText(shown).width) > room && shown.length > 2;) {
    shown = `${shown.slice(0, Math.min(shown.length - 2, shown.length * room / width - 1))}…`;
  }
  if (shown.length > 2 || shown === text) pen.fillText(shown, x, y);
}
