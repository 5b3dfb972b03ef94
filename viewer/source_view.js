// The lines of one function, with their heat.
import { byId, element, emptyNote } from './dom.js';
import { formatShare } from './format.js';
import { memo } from './state.js';

const LINES_AROUND = 12, MOST_FILES = 20;

/**
 * @param {import('./state.js').State} state
 * @param {number} amount @param {number} most @param {string} className
 */
function heatCell(state, amount, most, className) {
  const cell = element('td', { className: `heat ${className}` });
  if (!amount) return cell;
  cell.append(element('span', {}, state.format(amount)),
    element('span', {}, formatShare(amount, state.costs.total)));
  cell.style.setProperty('--heat', String(0.12 + 0.68 * amount / most));
  return cell;
}

/** The lines with a cost, and those around them that the page has text for.
 * @param {number[]} anchors @param {Map<number, string>} texts */
function linesToShow(anchors, texts) {
  const shown = new Set(anchors);
  for (const anchor of anchors) {
    for (let line = anchor - LINES_AROUND; line <= anchor + LINES_AROUND; line++) {
      if (texts.has(line)) shown.add(line);
    }
  }
  return [...shown].sort((a, b) => a - b);
}

/** @param {import('./state.js').State} state @param {number} file */
function listing(state, file) {
  const { focus, data: { files, functions } } = state;
  const { path, remark, lines } = files[file], texts = new Map(lines);
  const costs = state.costs.lines(focus, file);
  const most = [...costs.values()].reduce((max, { total }) => Math.max(max, total), 0);
  const start = functions.file[focus] === file && texts.has(functions.line[focus])
    ? [functions.line[focus]] : [];
  const body = element('tbody');
  linesToShow([...start, ...costs.keys()], texts).forEach((line, index, all) => {
    if (index && line > all[index - 1] + 1 && texts.size) {
      body.append(element('tr', { className: 'gap' }, element('td', { colSpan: 4 })));
    }
    const { self = 0, total = 0 } = costs.get(line) ?? {};
    const row = element('tr', { className: total ? 'costly' : '' },
      heatCell(state, self, most, 'self'), heatCell(state, total - self, most, 'calls'),
      element('td', { className: 'faint' }, String(line)),
      element('td', { className: 'code' }, texts.get(line) ?? ''));
    row.classList.toggle('hottest', total === most);
    body.append(row);
  });
  const headings = ['Self', 'Calls', 'Line', path || 'No file'].map((title, index) =>
    element('th', { className: index === 3 ? 'text' : '', title }, title));
  return element('section', {},
    ...remark ? [element('p', { className: 'warning' }, remark)] : [],
    element('table', { className: 'source' },
      element('thead', {}, element('tr', {}, ...headings)), body));
}

/** @param {import('./state.js').State} state @returns {() => void} Brings it up to date. */
export function createSourceView(state) {
  const remember = memo(), panel = byId('source-panel');
  return () => remember([state.costs, state.focus], () => {
    const files = [...state.costs.files(state.focus)].sort((a, b) => b[1].total - a[1].total);
    panel.replaceChildren(...files.slice(0, MOST_FILES).map(([file]) => listing(state, file)));
    if (files.length > MOST_FILES) panel.append(emptyNote('Cheaper files are left out.'));
    if (!files.length) {
      panel.append(emptyNote(state.focus
        ? 'The profile has no lines for this function. Native code needs debug information (-g).'
        : 'Nothing passes the filters.'));
    }
    const hottest = panel.querySelector('.hottest');
    panel.scrollTop = 0;
    const [line, top] = [hottest ?? panel, panel].map((each) => each.getBoundingClientRect().top);
    panel.scrollTop = line - top - panel.clientHeight / 2;
  });
}
