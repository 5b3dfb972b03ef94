// Why frames, zones and spans were slow, in the sentences of the text report.
import { button, byId, element } from './dom.js';

/** @param {import('./state.js').State} state @param {import('./data.js').SlowFinding} finding */
function findingNode(state, { name, kind, heading, sentences, from, to }) {
  const showSlowest = () => state.choose({
    range: { from, to, label: `slowest ${name}` }, charted: { kind, name }, tab: 'flame',
  });
  return element('section', {},
    element('h2', {}, heading),
    element('ul', {}, ...sentences.map((sentence) => element('li', {}, sentence))),
    button('Show the slowest', showSlowest, 'link'));
}

/** @param {import('./state.js').State} state @returns {() => void} It never changes. */
export function createSlowView(state) {
  const [first, others] = [true, false].map((wanted) => state.data.slow
    .filter(({ isNews }) => isNews === wanted).map((finding) => findingNode(state, finding)));
  const more = element('details', { hidden: !others.length },
    element('summary', {}, `${others.length} more, with the same cause or none`), ...others);
  byId('slow-panel').append(...first, more, element('p', { className: 'faint hint' },
    'This compares all instances on the page, whatever range or thread is selected.'));
  return () => {};
}
