// Adds details, zoom and search to the flame graph that svg_write.c draws.
const SVG = 'http://www.w3.org/2000/svg';
const XHTML = 'http://www.w3.org/1999/xhtml';
const SEARCH_WIDTH = 220;
const STATUS_HEIGHT = 48;
const MIN_LABEL_WIDTH = 24;

const page = document.documentElement;
const pageHeight = Number(page.getAttribute('height'));
const graph = document.getElementById('boxes');
const margin = Number(graph.getAttribute('x'));

// In depth-first order, from the root.
const boxes = Array.from(graph.children, (element) => {
  const [start, total] = element.dataset.ns.split(' ').map(Number);
  const [name, details] = element.firstChild.textContent.split('\n');
  const y = Number(element.getAttribute('y'));
  return { element, name, details, y, start, total, end: start + total };
});
const boxOfElement = new Map(boxes.map((box) => [box.element, box]));
const [root] = boxes;
let zoomed = root;

function add(parent, tag, attributes, namespace = SVG) {
  const element = parent.appendChild(document.createElementNS(namespace, tag));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// The bar stays at the foot of the window.
const bar = add(page, 'g', { id: 'status' });
add(bar, 'rect', { x: -1, width: '101%', height: STATUS_HEIGHT + 1 });
const nameLine = add(bar, 'text', { id: 'name', x: margin, y: 20 });
const detailsLine = add(bar, 'text', { id: 'details', x: margin, y: 38 });
const matchedLine = add(page, 'text', { id: 'matched', y: 52 });
const searchFrame = add(page, 'foreignObject', { y: 8, width: SEARCH_WIDTH, height: 26 });
const searchField = add(searchFrame, 'input', { type: 'search', placeholder: 'Search ( / )',
  'aria-label': 'Search functions' }, XHTML);

function describe(box) {
  nameLine.textContent = (box ?? zoomed).name;
  detailsLine.textContent = (box ?? zoomed).details
    + (box ? '' : ' — Click a box to zoom in; Escape resets.');
}

function zoom(target) {
  zoomed = target;
  describe();
  if (!target.total) return;
  const graphWidth = Number(graph.getAttribute('width'));
  for (const box of boxes) {
    const { element } = box;
    const start = Math.max(box.start, target.start);
    const width = (Math.min(box.end, target.end) - start) / target.total;
    element.classList.toggle('hidden', width <= 0);
    if (width <= 0) continue;
    element.classList.toggle('caller', box.y < target.y);
    element.classList.toggle('narrow', width * graphWidth < MIN_LABEL_WIDTH);
    element.setAttribute('x', `${100 * (start - target.start) / target.total}%`);
    element.setAttribute('width', `${100 * width}%`);
  }
}

function search() {
  const wanted = searchField.value.toLowerCase();
  let matched = 0;
  let countedUntil = 0; // A match inside another counts once.
  for (const box of boxes) {
    const matches = wanted !== '' && box !== root && box.name.toLowerCase().includes(wanted);
    box.element.classList.toggle('match', matches);
    if (matches && box.start >= countedUntil) {
      matched += box.total;
      countedUntil = box.end;
    }
  }
  page.classList.toggle('searching', wanted !== '');
  const bound = 'partial' in graph.dataset ? 'at least ' : '';
  const share = (100 * matched / root.total).toFixed(matched < root.total / 1000 ? 3 : 1);
  const result = matched ? `matches ${bound}${share}% of the time` : 'no box matches';
  matchedLine.textContent = wanted && result;
}

function placeBar() {
  const foot = Math.min(window.scrollY + window.innerHeight, Number(page.getAttribute('height')));
  bar.setAttribute('transform', `translate(0 ${foot - STATUS_HEIGHT})`);
}

function fitWindow() {
  page.setAttribute('height', Math.max(pageHeight, window.innerHeight));
  const { width } = page.getBoundingClientRect();
  graph.setAttribute('width', Math.max(1, width - 2 * margin));
  searchFrame.setAttribute('x', width - margin - SEARCH_WIDTH);
  matchedLine.setAttribute('x', width - margin);
  placeBar();
  zoom(zoomed);
}

function handleKey(event) {
  const typing = event.target === searchField;
  if (event.key === 'Escape') {
    if (!typing) zoom(root);
    searchField.value = '';
    searchField.blur();
    search();
  } else if ((event.key === '/' && !typing) || (event.key === 'f' && event.ctrlKey)) {
    event.preventDefault();
    searchField.focus();
  }
}

const boxAt = (event) => boxOfElement.get(event.target.closest('svg'));
graph.addEventListener('mouseover', (event) => describe(boxAt(event)));
graph.addEventListener('mouseout', () => describe());
graph.addEventListener('click', (event) => zoom(boxAt(event) ?? zoomed));
searchField.addEventListener('input', search);
window.addEventListener('keydown', handleKey);
window.addEventListener('scroll', placeBar);
window.addEventListener('resize', fitWindow);

page.classList.add('interactive');
page.removeAttribute('viewBox');
page.setAttribute('width', '100%');
fitWindow();
