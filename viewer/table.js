// A table that sorts by any column, and makes its rows only as they are scrolled to.
import { element, emptyNote } from './dom.js';
import { formatShare } from './format.js';

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} value What it sorts by. Text is set to the left.
 * @property {(value: number, row: Row) => Node | string} [show] For a number that is not NaN.
 * @property {string} [width] Without it, the column takes what is left.
 */

const ROWS_AT_ONCE = 200;

/** An amount and its share, over a bar. @param {string} text @param {number} part
 * @param {number} whole */
export function shareCell(text, part, whole) {
  const cell = element('div', { className: 'share' },
    element('span', {}, text), element('span', {}, formatShare(part, whole)));
  cell.style.setProperty('--share', `${whole ? 100 * part / whole : 0}%`);
  return cell;
}

/** @template Row */
export class SortedTable {
  /**
   * @param {Column<Row>[]} columns
   * @param {object} options
   * @param {number} options.sortBy
   * @param {string} options.empty What stands in for no rows.
   * @param {(row: Row) => void} [options.pick] For a click or an arrow key.
   * @param {(row: Row) => void} [options.open] For Enter or a double click.
   */
  constructor(columns, options) {
    this.columns = columns;
    this.options = options;
    this.sortBy = options.sortBy;
    this.reversed = false;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {(row: Row) => boolean} */
    this.isPicked = () => false;
    this.headings = columns.map(({ title, width }, index) => {
      const onclick = () => {
        this.reversed = this.sortBy === index && !this.reversed;
        this.sortBy = index;
        this.setRows(this.rows);
      };
      const heading = element('th', { scope: 'col' }, element('button', { onclick }, title));
      heading.style.width = width ?? '';
      return heading;
    });
    this.body = element('tbody');
    this.table = element('table', { tabIndex: options.pick ? 0 : -1 },
      element('thead', {}, element('tr', {}, ...this.headings)), this.body);
    this.table.onkeydown = (event) => this.takeKey(event);
    this.empty = emptyNote(options.empty);
    const end = element('div');
    this.node = element('div', {}, this.table, this.empty, end);
    new IntersectionObserver(([entry]) => {
      if (entry.isIntersecting) this.addRows();
    }).observe(end);
  }

  /** @param {Row[]} rows */
  setRows(rows) {
    const { value } = this.columns[this.sortBy];
    const keyed = rows.map((row) => ({ row, key: value(row) }));
    const isText = typeof keyed[0]?.key === 'string', collator = new Intl.Collator('en');
    keyed.sort(({ key: a }, { key: b }) => (this.reversed ? -1 : 1)
      * (isText ? collator.compare(String(a), String(b)) : (Number(b) || 0) - (Number(a) || 0)));
    this.rows = keyed.map(({ row }) => row);
    this.headings.forEach((heading, index) => {
      const order = isText === this.reversed ? 'descending' : 'ascending';
      heading.ariaSort = index === this.sortBy ? order : null;
      heading.classList.toggle('text', !this.columns[index].show);
    });
    this.table.hidden = !rows.length;
    this.empty.hidden = rows.length > 0;
    this.body.replaceChildren();
    this.addRows();
  }

  addRows() {
    const shown = this.body.children.length;
    this.body.append(...this.rows.slice(shown, shown + ROWS_AT_ONCE).map((row) => {
      const cells = this.columns.map(({ value, show }) => {
        const content = value(row);
        if (!show) return element('td', { className: 'text', title: `${content}` }, `${content}`);
        return element('td', {}, Number.isNaN(content) ? '' : show(Number(content), row));
      });
      const { pick, open } = this.options;
      const line = element('tr', {}, ...cells);
      line.onclick = () => pick?.(row);
      line.ondblclick = () => open?.(row);
      line.classList.toggle('picked', this.isPicked(row));
      return line;
    }));
  }

  /** @param {(row: Row) => boolean} isPicked */
  markPicked(isPicked) {
    this.isPicked = isPicked;
    [...this.body.children].forEach((line, index) =>
      line.classList.toggle('picked', isPicked(this.rows[index])));
  }

  /** @param {KeyboardEvent} event */
  takeKey(event) {
    if (event.target !== this.table) return;
    const at = this.rows.findIndex(this.isPicked);
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0 }[event.key];
    if (event.key === 'Enter' && at >= 0) this.options.open?.(this.rows[at]);
    if (next === undefined || !this.rows[next]) return;
    event.preventDefault();
    while (next >= this.body.children.length) this.addRows();
    this.options.pick?.(this.rows[next]);
    this.body.children[next]?.scrollIntoView({ block: 'nearest' });
  }
}
