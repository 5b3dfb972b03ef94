// The colours of what is drawn on canvases.
import { KIND_MARKER, KIND_UNNAMED, KIND_ZONE } from './data.js';

/** @param {string} text @returns {number} From 0 up to 1. */
function scatter(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return (Math.imul(hash ^ hash >>> 15, 2246822519) >>> 0) / 2 ** 32;
}

const SYSTEM_CODE = /\/(lib(c|m|stdc\+\+|c\+\+|gcc_s|pthread|hotwick)\.so|ld-)|^(\[|node:|dart:|$)/;

// Violet is kept for what a search finds.
const LIBRARY_HUES = [200, 150, 48, 178, 100, 222, 352];

export class Palette {
  /** @param {import('./data.js').Data} data @param {boolean} dark */
  constructor(data, dark) {
    const style = getComputedStyle(document.documentElement);
    const named = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    this.data = data;
    this.dark = dark;
    this.text = named('text');
    this.faint = named('faint');
    this.paper = named('paper');
    this.panel = named('panel');
    this.line = named('line');
    this.accent = named('accent');
    this.flame = named('flame');
    this.slow = named('slow');
    this.calm = named('calm');
    this.match = named('match');
    /** @type {string[]} */
    this.byFunction = [];

    // Of the program's modules, the one with the most calls gets the flame's own hue.
    /** @type {Map<string, number>} */
    const uses = new Map();
    for (const id of data.calls.function) {
      const isCode = data.functions.kind[id] < KIND_MARKER;
      if (isCode) uses.set(this.origin(id), (uses.get(this.origin(id)) ?? 0) + 1);
    }
    const ranked = [...uses].sort((a, b) => b[1] - a[1]).map(([origin]) => origin);
    const program = ranked.find((origin) => !SYSTEM_CODE.test(origin));
    this.hues = new Map(ranked.filter((origin) => origin !== program)
      .map((origin, rank) => [origin, LIBRARY_HUES[rank % LIBRARY_HUES.length]]));
  }

  /** Its module, or for scripts its file. @param {number} id */
  origin(id) {
    const { functions, files } = this.data;
    return functions.module[id] || files[functions.file[id]].path.replace(/^(node|dart):.*/, '$1:');
  }

  /** @param {number} hue @param {number} saturation @param {number} shade From 0 to 1. */
  fill(hue, saturation, shade) {
    return this.dark
      ? `hsl(${hue} ${saturation * 0.62}% ${29 + 8 * shade}%)`
      : `hsl(${hue} ${saturation}% ${72 + 9 * shade}%)`;
  }

  /** @param {string} name Of a zone, span or isolate. */
  ofName(name) {
    return this.fill((330 + 280 * scatter(name)) % 360, 58, scatter(`${name}.`));
  }

  /** @param {number} id */
  ofFunction(id) {
    return this.byFunction[id] ??= this.pick(id);
  }

  /** @param {number} id */
  pick(id) {
    const label = this.data.functions.label[id], kind = this.data.functions.kind[id];
    if (kind === KIND_ZONE) return this.ofName(label);
    if (kind === KIND_MARKER) return this.fill(215, 14, 0.8);
    const hue = this.hues.get(this.origin(id));
    const saturation = hue === undefined ? 92 : 55;
    return this.fill((hue ?? 26) + 16 * (scatter(`${label}.`) - 0.5),
      kind === KIND_UNNAMED ? saturation / 2 : saturation, scatter(label));
  }
}
