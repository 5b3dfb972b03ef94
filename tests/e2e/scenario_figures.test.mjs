// A scenario's figures against a calculation of our own, from what real programs answered.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { gunzipSync } from 'node:zlib';

import {
  dartKernel, findTool, folded, hotwick, hotwickCommand, missing, reportJson, run, sourceDir, start,
  startPeer, tempFile, timeUnder, until, workload,
} from './support/index.mjs';
import { recordingProxy } from './support/recording_proxy.mjs';
import {
  dartCpu, dartEvents, dartHeap, distinct, fixed, holds, jank, lengthsOf, phase, sum, topFunctions,
  v8Samples,
} from './support/scenario_sums.mjs';

const patience = { timeout: 300e3 };
const withDart = { skip: missing('dart') };
const [UI, RASTER, SHADER] = ['Animator::BeginFrame', 'Rasterizer::DoDraw', 'shader_compile'];

function scenario(uri, lines, more = []) {
  const [prefix, file] = [tempFile('out'), tempFile('app.scenarios')];
  fs.writeFileSync(file, ['scenario tried', ...lines, ''].join('\n'));
  const running = start(
    [...hotwickCommand(), 'scenario', uri, prefix, 'tried', '--scenarios', file, ...more],
    patience);
  return running.finished.then(({ status, stderr }) => {
    assert.equal(status, 0, stderr);
    const report = JSON.parse(fs.readFileSync(`${prefix}.json`, 'utf8'));
    return {
      report,
      text: fs.readFileSync(`${prefix}.txt`, 'utf8'),
      windows: report.repeats.map(({ window }) => window),
      recording: `${prefix}.hwk`,
    };
  });
}

const launch = (t, command, pattern) => startPeer(t, command, pattern, patience);

async function dart(t, isolates, ...words) {
  const peer = await launch(t,
    [findTool('dart'), '--enable-vm-service=0/127.0.0.1', '--no-dds', ...words],
    /listening on (http:\/\/[\d.:]+\/[\w=-]+\/)/);
  const ask = async (query) => (await (await fetch(peer.uri + query)).json()).result;
  while ((await ask('getVM')).isolates.length < isolates) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  return { ...peer, ask, socket: `${peer.uri.replace('http', 'ws')}ws` };
}

// A step that lets the test know that the window is open.
function signal() {
  const file = tempFile('open');
  return { step: `run touch ${file}`, given: () => until(() => fs.existsSync(file)) };
}

const warnings = ({ notes }) => notes.filter(({ level }) => level === 'warning');
const wallOf = (windows) => Math.round(sum(windows.map(({ t0, t1 }) => t1 - t0)) / 1000);

function dartJank(events, windows, budgets) {
  const of = (name) => lengthsOf(events, name, windows);
  return jank({ ui: of(UI), raster: of(RASTER), shaders: of(SHADER) }, budgets);
}

function assertDartPhases({ report, windows }, proxy, names, budgets) {
  const events = dartEvents(proxy);
  assert.deepEqual(Object.entries(report.frames),
    names.map((name) => [name, phase(lengthsOf(events, name, windows))]));
  assert.deepEqual(report.jank, dartJank(events, windows, budgets));
  return events;
}

function assertDartCpu({ report, windows }, proxy, except) {
  assert.deepEqual(Object.keys(report.cpu), report.isolates.map(({ name }) => name));
  for (const { id, name } of report.isolates.filter((isolate) => isolate.name !== except)) {
    assert.deepEqual(report.cpu[name], dartCpu(proxy, id, windows), name);
    assert.ok(report.cpu[name].sampleCount > 0, name);
  }
}

function assertInText({ report, text }) {
  const withoutPlace = (label) => label.replace(/ {2}\[[^[]*]$/, '');
  // Names get this too: Dart cuts a long one anywhere, even after a space.
  const plain = (line) => line.trim().replace(/(\d),(?=\d)/g, '$1').replace(/ +/g, ' ');
  const rows = new Set(text.split('\n').flatMap((line) => [line, withoutPlace(line)]).map(plain));
  const has = (...cells) => {
    const wanted = plain(cells.join(' '));
    assert.ok(rows.has(wanted), `no "${wanted}" in\n${text}`);
  };
  for (const [name, { n, ...times }] of Object.entries(report.frames)) {
    has(n, ...Object.values(times).map((ms) => ms.toFixed(2)), name);
  }
  for (const [name, cpu] of Object.entries(report.cpu)) {
    has(cpu.sampleCount, cpu.samplePeriodUs, cpu.busyMsApprox.toFixed(1), name);
    for (const { fn, samples, pctOfSamples } of [...cpu.self, ...cpu.total]) {
      const ms = samples * cpu.samplePeriodUs / 1000;
      has(`${pctOfSamples.toFixed(2)}%`, samples, ms.toFixed(1), withoutPlace(fn));
    }
  }
  const signed = (change) => (change > 0 ? `+${change}` : change);
  for (const row of report.gc.topClasses) {
    has(row.bytesAccum, row.instances, signed(row.bytesChange), signed(row.instancesChange),
      row.cls);
  }
  const { uiFrames, uiOver16_7: over, uiOver33: farOver, uiOver8_3: overOwn } = report.jank;
  has(uiFrames, over, farOver, overOwn, 'UI:', UI);
}

// The marks are one thread's, with times in nanoseconds. Pauses do not count.
function zoneLengths(marks, name, windows) {
  const [BEGIN, END, PAUSE, RESUME] = [0, 1, 5, 6];
  const lengths = [];
  let [paused, begin] = [0];
  for (const { mark, ts, name: own } of marks) {
    if (mark === PAUSE || mark === RESUME) paused += mark === PAUSE ? -ts : ts;
    if (own === name && mark === BEGIN) begin = { ts, paused };
    if (own === name && mark === END && holds(windows, begin.ts, ts)) {
      lengths.push((ts - begin.ts - (paused - begin.paused)) / 1e6);
    }
  }
  return lengths;
}

describe('the figures of a scenario', { concurrency: 3 }, () => {
  test('Dart: a scenario longer than the rings loses nothing', withDart, async (t) => {
    const vm = await dart(t, 1, '--profiler', '--profile-period=100', '--max-profile-depth=255',
      dartKernel('stage.dart'), 'solo');
    await vm.printed(/ready/);
    // Its rings have room for 32,768 events, and for 60,000 slots of 32 frames.
    const enough = tempFile('enough');
    const counts = { events: 0, slots: 0 };
    const proxy = await recordingProxy(t, vm.socket, ({ result }) => {
      counts.events += result?.traceEvents?.length ?? 0;
      counts.slots += sum((result?.samples ?? []).map(({ stack }) => Math.ceil(stack.length / 32)));
      if (counts.events < 35000 || counts.slots < 62000 || fs.existsSync(enough)) return;
      vm.child.stdin.write('calm\n');
      fs.writeFileSync(enough, '');
    });
    const open = signal();
    const running = scenario(proxy.uri,
      [open.step, `run until [ -e ${enough} ]; do sleep 0.1; done`]);
    await open.given();
    vm.child.stdin.write('crowd\n');
    const result = await running;
    vm.child.kill('SIGKILL');
    const { report } = result;
    assert.deepEqual(warnings(report), []);
    assertDartPhases(result, proxy, [UI, RASTER, 'PAINT', SHADER]);
    assertDartCpu(result, proxy);
    assert.ok(report.notes.some(({ code }) => code === 'read-in-window'));

    // No reading found a gap before it.
    assert.ok(report.frames.PAINT.n > 32768 / 2);
    const [{ id }] = report.isolates;
    const replies = proxy.of('getCpuSamples').filter(({ params }) => params.isolateId === id)
      .map(({ result: { samples } }) => samples.map(({ timestamp }) => timestamp))
      .map((times) => times.sort((a, b) => a - b));
    replies.slice(1).forEach((times, i) => assert.equal(times[0], replies[i].at(-1) ?? times[0]));
  });

  test('Dart: repeats are pooled, and the profiler is off again', withDart, async (t) => {
    const vm = await dart(t, 2, dartKernel('frames.dart'));
    const settings = async () => [(await vm.ask('getVMTimelineFlags')).recordedStreams,
      (await vm.ask('getFlagList')).flags.find(({ name }) => name === 'profiler').valueAsString];
    const before = await settings();
    assert.equal(before[1], 'false');
    const proxy = await recordingProxy(t, vm.socket, ({ result }) => {
      for (const sample of result?.samples ?? []) if (sample.timestamp % 7 === 0) sample.stack = [];
    });
    const result = await scenario(proxy.uri, ['warmup 1', 'repeats 2', 'frame-budget 120Hz',
      'sleep 300ms', 'wait zone tick', 'wait zone tick']);
    const { report, windows, text } = result;
    assert.deepEqual(await settings(), before);
    assert.equal(proxy.of('clearVMTimeline').length, 1);

    assert.equal(report.scenario, 'tried');
    assert.deepEqual(report.isolates,
      (await vm.ask('getVM')).isolates.map(({ id, name }) => ({ id, name })));
    assert.deepEqual(report.window, { t0: windows[0].t0, t1: windows[1].t1 });
    assert.equal(report.wallMs, wallOf(windows));
    assertDartCpu(result, proxy);
    const budgets = { '8_3': 8.3 };
    const events = assertDartPhases(result, proxy, [UI, 'BUILD', 'LAYOUT'], budgets);
    assert.deepEqual(report.gc, dartHeap(proxy, windows));
    assert.deepEqual(report.repeats, windows.map((window) => ({
      window,
      wallMs: wallOf([window]),
      busyMsApprox: sum(report.isolates.map(({ id }) => dartCpu(proxy, id, [window]).busyMsApprox)),
      ui: phase(lengthsOf(events, UI, [window])),
      raster: null,
      jank: dartJank(events, [window], budgets),
    })));
    assert.deepEqual(warnings(report), []);
    assertInText(result);
    assert.match(text, /a snapshot of the heap/);
    const [whole, last] = ['hwk', '2.hwk'].map((end) => (
      reportJson(result.recording.replace(/hwk$/, end))));
    assert.ok(whole.allocations.samples > 0);
    assert.ok(!last.allocations?.samples);
    assert.match(JSON.stringify(whole.notes), /between the scenario's repeats/);
    assert.doesNotMatch(JSON.stringify(last.notes), /snapshot|between/);
    // The snapshot must not cost the page its timeline.
    const [, packed] = fs.readFileSync(result.recording.replace(/hwk$/, 'html'), 'utf8')
      .match(/id="names-data">(.*?)</);
    const { timed, heapTimed } = JSON.parse(gunzipSync(Buffer.from(packed, 'base64')));
    assert.deepEqual([timed, heapTimed], [true, false]);
  });

  test('Dart: namesakes, a newborn, and calls that fail', withDart, async (t) => {
    const vm = await dart(t, 3, dartKernel('stage.dart'));
    const [, first, second] = (await vm.ask('getVM')).isolates;
    let refusedOnce = false;
    const proxy = await recordingProxy(t, vm.socket, (call) => {
      const isolate = call.method === 'getCpuSamples' && call.params.isolateId;
      const stumbles = isolate === second.id && !refusedOnce;
      refusedOnce ||= stumbles;
      if (call.method === 'getAllocationProfile' || isolate === first.id || stumbles) {
        call.error = { code: 100, message: `no ${call.method} today` };
      }
    });
    const open = signal();
    const running = scenario(proxy.uri, [open.step, 'wait zone birth', 'sleep 600ms']);
    await open.given();
    vm.child.stdin.write('birth\n');
    const result = await running;
    const { report, text } = result;
    assert.deepEqual(Object.keys(report.cpu), ['main', 'twin', 'twin#2', 'newborn']);
    assert.deepEqual(Object.keys(report.cpu.twin), ['error']);
    assert.match(report.cpu.twin.error, /no getCpuSamples today/);
    assertDartCpu(result, proxy, 'twin');
    assert.match(report.cpu.newborn.self[0].fn, /^errand {2}\[file:.*stage\.dart]$/);
    assert.deepEqual(Object.keys(report.gc), ['error']);
    assert.match(report.gc.error, /no getAllocationProfile today/);
    assertDartPhases(result, proxy, [UI, RASTER, SHADER]);
    assert.match(text, /twin \(failed: no getCpuSamples today\)[^]*getAllocationProfile\s+today/);

    const lost = await scenario(vm.uri,
      ['ui-frame Draw', 'raster-frame Flip', 'warmup 1', `wait zone ${UI}`, `wait zone ${UI}`]);
    const [warning] = warnings(lost.report);
    assert.equal(warning.code, 'no-frames');
    assert.match(warning.text, /nothing called Draw .* Seen were .*Animator::BeginFrame \(\d+\)/);
    assert.match(lost.text, /Warning: No frame arrived/);
  });

  test('Node: its spans, and the samples of its main thread', async (t) => {
    const peer = await launch(t,
      [process.execPath, '--inspect=127.0.0.1:0', workload('shifts.cjs')], /listening on (ws:\S+)\n/);
    await peer.printed(/round/);
    const proxy = await recordingProxy(t, peer.uri);
    const { report, windows } = await scenario(proxy.uri,
      ['repeats 2', 'ui-frame time::round', 'sleep 600ms', 'wait zone time::round']);

    const events = distinct(proxy.events
      .filter(({ method }) => method === 'NodeTracing.dataCollected')
      .flatMap(({ params }) => params.value), JSON.stringify).sort((a, b) => a.ts - b.ts);
    const rounds = lengthsOf(events, 'time::round', windows, 'be');
    assert.deepEqual(report.frames['time::round'], phase(rounds));
    assert.deepEqual(report.jank, jank({ ui: rounds }));

    const labelOf = ({ functionName, url }) => `${functionName || '(anonymous)'}  [${url}]`;
    const samples = proxy.of('Profiler.stop')
      .flatMap(({ result }) => v8Samples(result.profile, labelOf))
      .filter(({ to }) => holds(windows, to));
    const { main } = report.cpu;
    const msUnder = (fn, depth) => fixed(sum(samples
      .filter(({ stack }) => stack.slice(0, depth).includes(fn)).map(({ us }) => us)) / 1000, 1);
    const { self, total } = topFunctions(samples.map(({ stack }) => stack));
    assert.equal(main.sampleCount, samples.length);
    assert.equal(main.busyMsApprox, fixed(sum(samples.map(({ us }) => us)) / 1000, 1));
    assert.deepEqual(main.self, self.map((row) => ({ ...row, ms: msUnder(row.fn, 1) })));
    assert.deepEqual(main.total, total.map((row) => ({ ...row, ms: msUnder(row.fn) })));
    assert.ok(Object.keys(report.cpu).some((name) => name.includes('steady')));
    assert.deepEqual(Object.keys(report.gc), ['error']);
  });
});

// It runs alone, since it blocks this process, and so any proxy.
test('the frame example: its own frames and zones, as in its exports', async () => {
  const program = tempFile('frame_loop');
  run(['gcc', '-O2', '-g', `-I${path.join(sourceDir, 'include')}`,
    path.join(sourceDir, 'examples/frame_loop.c'), '-o', program]);
  const { report, windows, text, recording } = await scenario('launch',
    ['repeat 6', 'wait zone rebuild_atlas', 'end'], ['--', program, '1000000']);
  const trace = JSON.parse(hotwick(['export', recording, '-f', 'trace', '-o', '-']).stdout);
  const events = trace.traceEvents ?? trace;
  // In nanoseconds, since differences of microseconds with fractions are not exact.
  const marks = events.filter((event) => 'mark' in event)
    .map((event) => ({ ...event, ts: Math.round(event.ts * 1000) }));
  const exact = windows.map(({ t0, t1 }) => ({ t0: t0 * 1000, t1: t1 * 1000 }));
  const ticks = marks.filter(({ mark, ts }) => mark === 9 && holds(exact, ts));
  const frames = ticks.slice(1).map(({ ts }, i) => (ts - ticks[i].ts) / 1e6);
  const zones = ['update_physics', 'render', 'particles', 'draw_text', 'rebuild_atlas'];
  const lengths = (name) => zoneLengths(marks, name, exact);
  const phases = Object.fromEntries(zones.map((name) => [name, phase(lengths(name))]));
  assert.deepEqual(report.frames, { frame: phase(frames), ...phases });
  assert.deepEqual(report.jank, jank({ ui: frames }));
  assert.deepEqual(report.frameNames, { ui: 'frame', raster: null });

  const zero = events.find(({ name }) => name === 'hotwick_start').ts;
  const offset = (us) => (Math.max(us - zero, 0) / 1e6).toFixed(9);
  const window = ['--from', offset(report.window.t0), '--to', offset(report.window.t1)];
  const stacks = folded(recording, window);
  const { main } = report.cpu;
  assert.equal(main.sampleCount, reportJson(recording, window).samples);
  for (const name of ['main', 'update_physics', 'render', 'rebuild_atlas', 'rasterize_glyph']) {
    const { ms } = main.total.find(({ fn }) => fn.startsWith(`${name}  [`));
    assert.ok(Math.abs(ms - timeUnder(stacks, name) / 1000) < 0.1, name);
  }
  assert.ok(report.slow.some(({ zone }) => zone === 'frame'));
  assert.match(text, /Why it was slow[^]*rebuild_atlas[^]*CPU of main/);
});
