// Puts the page together: its tabs, its theme and its keys.
import { Palette } from './colors.js';
import { loadData } from './data.js';
import { createDetailsView } from './details_view.js';
import { byId, element, showTip } from './dom.js';
import { FlameView } from './flame_view.js';
import { createFunctionsView } from './functions_view.js';
import { createClassesView, createMarksView } from './marks_view.js';
import { createSlowView } from './slow_view.js';
import { createSourceView } from './source_view.js';
import { memo, State } from './state.js';
import { createSummaryView, showHead } from './summary_view.js';
import { TimelineView } from './timeline_view.js';
import { createToolbar } from './toolbar.js';

/** @typedef {{name: string, title: string, update: () => void, details?: boolean}} Tab */

/** @param {State} state @param {FlameView} flame @returns {Tab[]} */
function createTabs(state, flame) {
  const { threads, slow } = state.data;
  const hasMarks = threads.some(({ zones, frames, spans, points }) =>
    zones.count + frames.count + spans.count + points.count);
  const hasClasses = threads.some(({ allocations }) => allocations.className.some(Boolean));
  return [
    { name: 'flame', title: 'Flame graph', update: () => flame.paint(), details: true },
    { name: 'functions', title: 'Functions', update: createFunctionsView(state), details: true },
    { name: 'source', title: 'Source', update: createSourceView(state), details: true },
    ...hasMarks ? [{ name: 'marks', title: 'Zones', update: createMarksView(state) }] : [],
    ...slow.length ? [{ name: 'slow', title: 'Why slow', update: createSlowView(state) }] : [],
    ...hasClasses ? [{ name: 'classes', title: 'Classes', update: createClassesView(state) }] : [],
    { name: 'summary', title: 'Summary', update: createSummaryView(state) },
  ];
}

/** @param {State} state @param {Tab[]} tabs @returns {() => void} Brings them up to date. */
function createTabBar(state, tabs) {
  const updateDetails = createDetailsView(state);
  const buttons = tabs.map(({ name, title }) =>
    element('button', { role: 'tab', onclick: () => state.choose({ tab: name }) }, title));
  byId('tabs').append(...buttons);
  return () => {
    const shown = tabs.find(({ name }) => name === state.chosen.tab) ?? tabs[0];
    tabs.forEach((tab, index) => {
      buttons[index].ariaSelected = String(tab === shown);
      byId(`${tab.name}-panel`).hidden = tab !== shown;
    });
    byId('flame-tools').hidden = shown.name !== 'flame';
    for (const id of ['details', 'search', 'matched']) byId(id).hidden = !shown.details;
    shown.update();
    if (shown.details) updateDetails();
  };
}

/** @param {State} state @param {Tab[]} tabs @param {FlameView} flame
 * @param {TimelineView | null} timeline */
function listenToKeys(state, tabs, flame, timeline) {
  const help = /** @type {HTMLDialogElement} */ (byId('help'));
  /** @type {Record<string, () => void>} */
  const keys = {
    '/': () => {
      if (byId('search').hidden) state.choose({ tab: 'functions' });
      byId('search').focus();
    },
    '?': () => help.showModal(),
    b: () => flame.turn(!flame.bottomUp),
    d: () => state.choose({ dark: !state.chosen.dark }),
    n: () => timeline?.stepThroughSlowest(1),
    p: () => timeline?.stepThroughSlowest(-1),
    t: () => byId('timeline').focus(),
    z: () => timeline?.zoomToRange(),
    Escape: () => state.choose({ range: null }),
  };
  tabs.forEach(({ name }, index) => {
    keys[index + 1] = () => {
      state.choose({ tab: name });
      const panel = byId(`${name}-panel`);
      const inner = panel.querySelector('[tabindex="0"]:not([hidden])');
      /** @type {HTMLElement} */ (inner ?? panel).focus();
    };
  });
  document.onkeydown = (event) => {
    const typing = event.target instanceof Element && event.target.matches('input, select');
    if (event.target === byId('search') && event.key === 'Enter') {
      keys[tabs.findIndex(({ name }) => name === state.chosen.tab) + 1]();
    }
    if (typing || help.open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    showTip(null);
    keys[event.key]();
  };
  byId('help-button').onclick = keys['?'];
  byId('theme').onclick = keys.d;
}

async function start() {
  const state = new State(await loadData()), rememberPalette = memo();
  const palette = () =>
    rememberPalette([state.chosen.dark], () => new Palette(state.data, state.chosen.dark));
  byId('loading').remove();
  byId('page').hidden = false;
  byId('timeline').hidden = !state.data.timed;
  showHead(state);
  const flame = new FlameView(state, palette), tabs = createTabs(state, flame);
  const timeline = state.data.timed ? new TimelineView(state, palette) : null;
  state.listeners.push(
    () => { document.documentElement.dataset.theme = state.chosen.dark ? 'dark' : 'light'; },
    createToolbar(state), () => timeline?.paint(), createTabBar(state, tabs));
  matchMedia('(prefers-color-scheme: dark)').onchange = ({ matches }) =>
    state.choose({ dark: matches });
  listenToKeys(state, tabs, flame, timeline);
  state.choose({});
}

start().catch((error) => {
  document.body.replaceChildren(element('p', { className: 'empty' },
    `This page could not be shown. It may be cut short, or the browser too old. (${error})`));
  throw error;
});
