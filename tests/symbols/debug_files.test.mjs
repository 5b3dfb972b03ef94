// Separate debug files are found in each of their places, and those of other builds are refused.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { once } from 'node:events';
import path from 'node:path';
import { test } from 'node:test';

import {
  addressesOf, assertChains, at, buildIdOf, chainsOf, codesOf, compile, driver, findTool,
  inNamespaces, lookUp, missing, moveTo, run, script, scriptText, separateDebugFile, start, tempDir,
} from './support.mjs';

function strippedProgram({ link = false, flags = [] } = {}) {
  const app = compile('gcc', ['-g', ...flags]);
  const addresses = addressesOf(app, /^cloned/);
  const expected = lookUp(app, addresses).locations.map(withoutIds);
  return { app, addresses, expected, debug: separateDebugFile(app, { link }) };
}

const withoutIds = (frames) => frames.map((frame) => ({ ...frame, function: 0 }));
const byBuildId = (app) => `.build-id/${buildIdOf(app).replace(/^../, '$&/')}.debug`;

function assertFound(result, expected) {
  assert.deepEqual(result.locations.map(withoutIds), expected);
  assert.deepEqual(result.notes, []);
}

function assertUnnamed(result, codes) {
  assert.ok(result.locations.flat().every(({ named }) => !named));
  assert.deepEqual(codesOf(result), codes);
}

for (const flags of [[], ['-Wl,--build-id=none']]) {
  test(`by debug link ${flags}`, () => {
    const { app, addresses, expected, debug } = strippedProgram({ link: true, flags });
    assertFound(lookUp(app, addresses), expected);
    moveTo(debug, path.join(path.dirname(app), '.debug/app.debug'));
    assertFound(lookUp(app, addresses), expected);
  });

  test(`a linked file that is foreign, cut or a FIFO ${flags}`, () => {
    const { app, addresses, debug } = strippedProgram({ link: true, flags });
    moveTo(strippedProgram({ flags: [...flags, '-O1'] }).debug, debug);
    assertUnnamed(lookUp(app, addresses), ['debug-mismatch']);
    fs.truncateSync(debug, 3000);
    assertUnnamed(lookUp(app, addresses), ['debug-damaged']);
    fs.rmSync(debug);
    run(['mkfifo', debug]);
    assertUnnamed(lookUp(app, addresses), ['debug-damaged']);
  });
}

test('in a folder, while recording or afterwards without the program', () => {
  const { app, addresses, expected, debug } = strippedProgram();
  const names = [byBuildId(app), 'app.debug', 'app', `.${app}.debug`, 'any-name'];
  for (const name of names) {
    const folder = tempDir();
    moveTo(debug, path.join(folder, name));
    assertUnnamed(lookUp(app, addresses), []);
    assertFound(lookUp(app, addresses, [`folder ${tempDir()}`, `folder ${folder}`]), expected);
    assertFound(script([
      'record', `open ${app}`, at(addresses), 'end', `shell mv ${app} ${app}.away`,
      `folder ${folder}`, 'rename', `shell mv ${app}.away ${app}`,
    ]), expected);
    moveTo(path.join(folder, name), debug);
  }
});

test('naming again refuses another build, and never makes a name poorer', () => {
  const folder = tempDir();
  const again = (app, addresses, between = 'true') => script([
    'record', `open ${app}`, at(addresses), 'end', `shell ${between}`, `folder ${folder}`, 'rename',
  ]);
  const { app, addresses } = strippedProgram();
  moveTo(strippedProgram({ flags: ['-O1'] }).debug, path.join(folder, 'app.debug'));
  assertUnnamed(again(app, addresses), ['debug-mismatch']);
  const anonymous = strippedProgram({ flags: ['-Wl,--build-id=none'] });
  assertUnnamed(again(anonymous.app, anonymous.addresses), ['no-build-id']);

  const whole = compile('gcc', ['-g']);
  run(['strip', '-g', whole, '-o', path.join(folder, 'app')]);
  const wanted = addressesOf(whole, /^cloned/);
  const before = lookUp(whole, wanted);
  assert.deepEqual(again(whole, wanted, `rm ${whole}`).locations, before.locations);
});

test('offsets in a file that the recorder never saw are not taken for addresses', () => {
  const { app, addresses } = strippedProgram();
  assertUnnamed(script([
    `folder ${path.dirname(app)}`, 'record', `build-id ${buildIdOf(app)}`, 'open /absent/app',
    at(addresses), 'end', 'rename',
  ]), ['module-unreadable']);
});

test('MiniDebugInfo', { skip: missing('xz') }, () => {
  const { app, addresses, debug } = strippedProgram();
  run(['strip', '-g', debug]);
  run(['xz', debug]);
  run(['objcopy', `--add-section=.gnu_debugdata=${debug}.xz`, app]);
  assert.deepEqual([...chainsOf(lookUp(app, addresses))], ['cloned']);
  fs.truncateSync(`${debug}.xz`, 200);
  run(['objcopy', `--update-section=.gnu_debugdata=${debug}.xz`, app]);
  assertUnnamed(lookUp(app, addresses), ['debug-damaged']);
});

const mounts = inNamespaces('--mount');

test('in another mount namespace that has ended since', { skip: mounts.skip }, async () => {
  const { app, addresses, expected, debug } = strippedProgram({ link: true });
  const inside = tempDir();
  const shell = 'mount -t tmpfs none "$0" && mv "$1" "$2" "$0" && echo ready && exec sleep 60';
  const { child, printed, finished } = start([
    ...mounts.prefix, 'sh', '-c', shell, inside, app, debug]);
  await printed(/ready/);
  const root = `/proc/${child.pid}/root`;
  assertFound(script([
    'record', `pid ${child.pid}`, `open ${inside}/app`,
    `shell kill ${child.pid}; while test -e ${root}/.; do sleep 0.01; done`, at(addresses), 'end',
  ]), expected);
  await finished;
});

// Serves on loopback for one run of the driver.
async function withServer(respond, lines) {
  const requests = [];
  const server = http.createServer((request, response) => {
    requests.push(request.url);
    respond(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { child, finished } = start([
    'env', '-i', `DEBUGINFOD_URLS=http://127.0.0.1:${server.address().port}`,
    `DEBUGINFOD_CACHE_PATH=${tempDir()}`, driver(),
  ], { timeout: 60e3 });
  child.stdin.end(scriptText(lines));
  const { stdout } = await finished.finally(() => {
    server.close();
    server.closeAllConnections();
  });
  return { requests, result: JSON.parse(stdout) };
}

const noClient = !findTool('/usr/lib/x86_64-linux-gnu/libdebuginfod.so.1')
  && 'libdebuginfod1 is not installed';

test('debuginfod', { skip: noClient }, async (t) => {
  const { app, addresses, expected, debug } = strippedProgram();
  const lines = ['record', `open ${app}`, at(addresses), 'end'];
  const serve = (file) => (response) => response.end(fs.readFileSync(file));

  await t.test('gets no request unless asked for', async () => {
    const { requests, result } = await withServer(serve(debug), [...lines, 'rename']);
    assert.deepEqual(requests, []);
    assertUnnamed(result, []);
  });
  await t.test('supplies the file', async () => {
    const { requests, result } = await withServer(serve(debug), ['debuginfod 0', ...lines]);
    assert.deepEqual(requests, [`/buildid/${buildIdOf(app)}/debuginfo`]);
    assertFound(result, expected);
  });
  await t.test('is not believed about another build', async () => {
    const other = strippedProgram({ flags: ['-O1'] }).debug;
    const { result } = await withServer(serve(other), ['debuginfod 0', ...lines]);
    assertUnnamed(result, ['debug-mismatch']);
  });
  await t.test('may lack the file', async () => {
    const lacks = (response) => response.writeHead(404).end();
    assertUnnamed((await withServer(lacks, ['debuginfod 0', ...lines])).result, []);
  });
  const stalls = {
    'before it answers': () => {},
    'half way': (response) => response.writeHead(200, { 'content-length': 9000 }).write('\x7fELF'),
  };
  for (const [when, stall] of Object.entries(stalls)) {
    await t.test(`is given up for good when it stalls ${when}`, async () => {
      const second = compile('gcc', ['-O1']);
      const { requests, result } = await withServer(stall, [
        'debuginfod 500', ...lines.slice(0, -1), `open ${second}`, at(addressesOf(second)), 'end']);
      assert.equal(requests.length, 1);
      assert.match(result.notes.join(), /^debuginfod-failed: .*took too long\.$/);
      assertChains(result, ['main']);
    });
  }
});
