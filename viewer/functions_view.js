// The table of functions. A search narrows it.
import { byId } from './dom.js';
import { baseName } from './format.js';
import { memo } from './state.js';
import { shareCell, SortedTable } from './table.js';

/** @param {import('./state.js').State} state @returns {() => void} Brings it up to date. */
export function createFunctionsView(state) {
  const { functions, files } = state.data, remember = memo();
  const show = (/** @type {number} */ amount) =>
    (amount ? shareCell(state.format(amount), amount, state.costs.total) : '');
  const place = (/** @type {number} */ id) =>
    baseName(functions.module[id] || files[functions.file[id]].path);
  /** @type {import('./table.js').Column<[number, import('./costs.js').Cost]>} */
  const where = { title: 'Where', value: ([id]) => place(id), width: '22%' };
  /** @type {SortedTable<[number, import('./costs.js').Cost]>} */
  const table = new SortedTable([
    { title: 'Self', value: ([, cost]) => cost.self, show, width: '11em' },
    { title: 'Total', value: ([, cost]) => cost.total, show, width: '11em' },
    { title: 'Function', value: ([id]) => functions.label[id] },
    ...functions.label.some((_, id) => place(id)) ? [where] : [],
  ], {
    sortBy: 0,
    empty: 'No function passes the filters and the search.',
    pick: ([id]) => state.choose({ selected: id }),
    open: ([id]) => state.choose({ selected: id, tab: 'source' }),
  });
  byId('functions-panel').append(table.node);
  return () => {
    const { costs, matches, focus } = state;
    remember([costs, matches], () =>
      table.setRows([...costs.functions].filter(([id]) => !matches || matches[id])));
    table.markPicked(([id]) => id === focus);
  };
}
