// The head of the page, and the summary with its notes and threads.
import { threadLabel } from './data.js';
import { button, byId, element } from './dom.js';
import { counted } from './format.js';
import { memo } from './state.js';
import { shareCell, SortedTable } from './table.js';
import { weighStacks } from './weights.js';

// Weighing each thread alone takes time for every stack.
const MOST_WEIGHED = 5e7;

/** @param {import('./data.js').Data} data @returns {[key: string, text: string][]} */
function headerLines({ header, filters }) {
  return [...header.split('\n'), filters && `Filters  ${filters}`].filter(Boolean)
    .map((line) => [line.slice(0, line.indexOf(' ')), line.slice(line.indexOf(' ')).trim()]);
}

/** @param {import('./data.js').Data} data */
function notesOf({ notes }) {
  return notes.split(/^\* /m).slice(1).map((note) => note.replace(/\n +/g, ' ').trim());
}

/** @param {import('./state.js').State} state */
export function showHead(state) {
  const lines = headerLines(state.data), notes = notesOf(state.data);
  const command = lines.find(([key]) => key === 'Command')?.[1]
    ?? (state.data.origin || 'Profile');
  document.title = `${command} · Hotwick`;
  Object.assign(byId('command'), { textContent: command, title: command });
  const facts = lines.filter(([key]) => ['Source', 'Run', 'Samples', 'Filters'].includes(key))
    .map(([key, text]) => `${key}: ${text}`).join('  ·  ');
  Object.assign(byId('facts'), { textContent: facts, title: facts });
  if (!notes.length) return;
  const first = notes.find((note) => /^(Warning|Lost|\[lost)/.test(note));
  const more = button(counted(notes.length, 'note'),
    () => state.choose({ tab: 'summary' }), 'link');
  byId('notice').append(element('span', { title: first ?? notes[0] }, first ?? notes[0]), more);
  byId('notice').classList.toggle('warning', Boolean(first));
  byId('notice').hidden = false;
}

/** @param {import('./state.js').State} state @returns {() => void} Brings it up to date. */
export function createSummaryView(state) {
  const { data } = state, remember = memo();
  /** @type {SortedTable<{thread: import('./data.js').Thread, total: number}>} */
  const table = new SortedTable([
    {
      title: 'Total',
      value: ({ total }) => total,
      show: (total) => shareCell(state.format(total), total, state.costs.total),
      width: '11em',
    },
    { title: 'Thread', value: ({ thread }) => threadLabel(thread) },
    {
      title: 'Process',
      value: ({ thread: { processName, pid } }) => `${processName}${pid ? ` (${pid})` : ''}`,
    },
  ], {
    sortBy: 0,
    empty: '',
    open: ({ thread }) => state.choose({ threads: [thread], tab: 'flame' }),
  });
  byId('summary-panel').append(
    element('dl', {}, ...headerLines(data).flatMap(([key, text]) =>
      [element('dt', {}, key), element('dd', {}, text)])),
    element('ul', { id: 'notes' }, ...notesOf(data).map((note) => element('li', {}, note))),
    table.node);
  return () => remember([state.costs], () => {
    const { filter } = state, { name } = state.chosen.metric;
    const affordable = filter.threads.length * data.stacks.count <= MOST_WEIGHED;
    table.setRows(filter.threads.map((thread) => ({
      thread,
      total: affordable
        ? weighStacks(data, { ...filter, threads: [thread] }, name).self.reduce((a, b) => a + b)
        : NaN,
    })));
  });
}
