// The side panel: one function, with its callers and callees.
import { button, byId, element, emptyNote } from './dom.js';
import { baseName, formatCount, formatShare } from './format.js';
import { memo } from './state.js';
import { shareCell } from './table.js';

const MOST_NEIGHBOURS = 40;

/** Where a function is, in short. @param {import('./data.js').Data} data @param {number} id */
export function describeFunction({ functions, files }, id) {
  const file = baseName(files[functions.file[id]].path), line = functions.line[id];
  return [file && line ? `${file}:${line}` : file, baseName(functions.module[id])]
    .filter(Boolean).join(' · ');
}

/**
 * @param {import('./state.js').State} state
 * @param {string} title
 * @param {Map<number, import('./costs.js').Cost>} costs By function.
 * @param {number} whole
 */
function neighbourList(state, title, costs, whole) {
  const ranked = [...costs].filter(([id]) => id).sort((a, b) => b[1].total - a[1].total);
  const items = ranked.slice(0, MOST_NEIGHBOURS).map(([id, { total }]) => {
    const label = state.data.functions.label[id];
    const link = button(label, () => {
      state.choose({ selected: id });
      byId('details').focus();
    }, 'link');
    link.title = label;
    return element('li', {}, shareCell(state.format(total), total, whole), link);
  });
  const more = ranked.length - items.length;
  const rest = more ? `and ${formatCount(more)} more` : items.length ? '' : 'None';
  return element('section', { ariaLabel: title }, element('h3', {}, title),
    element('ul', {}, ...items), element('p', { className: 'faint' }, rest));
}

/** @param {import('./state.js').State} state */
function detailsOf(state) {
  const { costs, data, focus } = state, cost = costs.functions.get(focus);
  if (!cost) return [emptyNote('Nothing to show.')];
  const figure = (/** @type {string} */ name, /** @type {number} */ amount) =>
    element('div', {}, element('span', { className: 'faint' }, name),
      element('strong', {}, state.format(amount)), formatShare(amount, costs.total));
  const reason = data.functions.deoptReason[focus];
  const place = element('p', { className: 'faint' }, describeFunction(data, focus), ' ');
  place.title = data.files[data.functions.file[focus]].path || data.functions.module[focus];
  if (costs.files(focus).size && state.chosen.tab !== 'source') {
    place.append(button('Show source', () => state.choose({ tab: 'source' }), 'link'));
  }
  return [
    element('h2', {}, data.functions.label[focus]),
    place,
    ...reason ? [element('p', { className: 'warning' }, `Not optimised: ${reason}`)] : [],
    element('div', { className: 'figures' },
      figure('Self', cost.self), figure('Total', cost.total)),
    neighbourList(state, 'Callers', costs.callers(focus), cost.total),
    neighbourList(state, 'Callees', costs.callees(focus), cost.total),
  ];
}

/** @param {import('./state.js').State} state @returns {() => void} Brings it up to date. */
export function createDetailsView(state) {
  const remember = memo();
  return () => remember([state.costs, state.focus, state.chosen.tab], () =>
    byId('details').replaceChildren(...detailsOf(state)));
}
