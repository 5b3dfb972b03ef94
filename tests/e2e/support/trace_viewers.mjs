// Loads a Chrome trace in the programs that people open it with.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';

import { withPage } from './browser.mjs';
import { findTool } from './tools.mjs';

/** @typedef {import('playwright-core').Page} Page */

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

/**
 * Like withPage, in a browser that serves DevTools.
 * @param {(page: Page, port: number) => any} use
 */
export async function withDevTools(use) {
  const probe = net.createServer();
  const port = await listen(probe);
  await once(probe.close(), 'close');
  return withPage((page) => use(page, port),
    [`--remote-debugging-port=${port}`, `--remote-allow-origins=http://127.0.0.1:${port}`,
      '--disable-accelerated-2d-canvas', '--disable-gpu-compositing']); // Quicker without a GPU.
}

async function flameChartTracks() {
  const { TimelinePanel } = await import('./panels/timeline/timeline.js');
  const view = TimelinePanel.TimelinePanel.instance().getFlameChart();
  const [chart, provider] = [view.getMainFlameChart(), view.getMainDataProvider()];
  while (!provider.timelineData().entryLevels.length) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  const { groups, entryLevels } = provider.timelineData();
  let parent;
  const tracks = groups.map((group, index) => {
    if (!group.expanded) chart.toggleGroupExpand(index);
    if (!group.style.nestingLevel) parent = group.name;
    return { name: group.style.nestingLevel ? `${parent}/${group.name}` : parent, bars: [] };
  });
  entryLevels.forEach((level, index) => {
    tracks[groups.findLastIndex((group) => group.startLevel <= level)]
      .bars.push(provider.entryTitle(index));
  });
  return tracks;
}

async function openPerformancePanel(page, port, app, socket) {
  await page.addInitScript(() => {
    globalThis.localStorage['screencast-enabled'] = 'false';
    globalThis.localStorage['hide-shortcuts-dialog-for-test'] = 'true';
  });
  const only = app === 'js_app' ? '&v8only=true' : '';
  await page.goto(
    `http://127.0.0.1:${port}/devtools/${app}.html?ws=${socket}&panel=timeline${only}`);
}

/**
 * @param {Page} page @param {number} port @param {string} file
 * @returns {Promise<{name: string, bars: string[]}[]>} The tracks of the Performance panel.
 */
export async function devToolsTracks(page, port, file) {
  // The panel needs something to inspect.
  const home = `127.0.0.1:${port}`;
  const target = await (await fetch(`http://${home}/json/new`, { method: 'PUT' })).json();
  await openPerformancePanel(page, port, 'inspector', `${home}/devtools/page/${target.id}`);
  await page.locator('input[type=file]').first().setInputFiles(file);
  return page.evaluate(flameChartTracks);
}

/**
 * Presses Record in the Performance panel, and Stop after `during`.
 * @param {Page} page @param {number} port @param {'js_app' | 'inspector'} app
 * @param {string} url The target's WebSocket.
 * @param {() => Promise<void>} during
 * @returns {Promise<{name: string, bars: string[]}[]>} The tracks.
 */
export async function recordInDevTools(page, port, app, url, during) {
  await openPerformancePanel(page, port, app, url.replace('ws://', ''));
  await page.getByRole('button', { name: 'Record', exact: true }).first().click();
  await page.getByText(/^(Profiling|Tracing|Recording)…$/).first().waitFor();
  await during();
  await page.getByRole('button', { name: 'Stop', exact: true }).last().click();
  return page.evaluate(flameChartTracks);
}

// DevTools opens on the part that it finds busy, and its tables count only what is in view.
async function zoomOut() {
  const { TraceBounds } = await import('./services/trace_bounds/trace_bounds.js');
  const bounds = TraceBounds.BoundsManager.instance();
  bounds.setTimelineVisibleWindow(bounds.state().micro.entireTraceBounds);
}

/** @returns {Promise<Record<string, number>>} Self times in ms, from the Bottom-up tab. */
export async function bottomUpTimes(page) {
  await page.evaluate(zoomOut);
  await page.getByRole('tab', { name: 'Bottom-up' }).click();
  const rows = page.locator('.timeline-tree-view:visible tr:has(.activity-name)');
  await rows.first().waitFor();
  return Object.fromEntries(await rows.evaluateAll((all) => all.map((row) => [
    row.querySelector('.activity-name').textContent,
    parseFloat(row.cells[0].textContent.replaceAll(',', '')),
  ])));
}

/** @returns {string | undefined} The copy of Perfetto's UI that comes with Dart's DevTools. */
function findPerfetto() {
  const dart = findTool('dart');
  const assets = 'resources/devtools/assets/packages/perfetto_ui_compiled/dist';
  // The `dart` of `./dev dart` is a wrapper beside its SDK.
  return dart && ['.', '../sdk/bin']
    .map((sdk) => path.join(path.dirname(fs.realpathSync(dart)), sdk, assets)).find(fs.existsSync);
}

/** @returns {string | false} */
export function missingPerfetto() {
  return findPerfetto() ? false : 'the Dart SDK, which brings Perfetto, is not installed';
}

const types = { '.html': 'text/html', '.css': 'text/css', '.wasm': 'application/wasm' };

async function runQuery(sql) {
  const result = await [...globalThis.globals.engines.values()][0].getProxy('test').query(sql);
  const rows = [];
  for (const row = result.iter({}); row.valid(); row.next()) {
    rows.push(result.columns().map((column) => row.get(column))
      .map((value) => (typeof value === 'bigint' ? Number(value) : value)));
  }
  return rows;
}

/**
 * Opens the file in Perfetto, and lets `use` ask its trace processor.
 * @param {Page} page @param {string} file
 * @param {(query: (sql: string) => Promise<any[][]>) => Promise<void>} use
 */
export async function withPerfetto(page, file, use) {
  const server = http.createServer((request, response) => {
    const { pathname } = new URL(request.url, 'http://localhost');
    fs.readFile(path.join(findPerfetto(), pathname), (error, bytes) => {
      const type = types[path.extname(pathname)] ?? 'text/javascript';
      response.writeHead(error ? 404 : 200, { 'content-type': type }).end(bytes);
    });
  });
  try {
    const home = `http://127.0.0.1:${await listen(server)}`;
    // The page would look for a trace processor on a port of this machine that is not ours.
    await page.route((url) => url.origin !== home, (route) => route.abort());
    await page.routeWebSocket(() => true, (socket) => socket.close());
    await page.goto(`${home}/index.html`);
    await page.locator('input.trace_file').setInputFiles(file);
    await page.waitForFunction(() => globalThis.globals.state.engine?.ready);
    await use((sql) => page.evaluate(runQuery, sql));
  } finally {
    await page.goto('about:blank');
    await page.unrouteAll();
    server.closeAllConnections();
    server.close();
  }
}
