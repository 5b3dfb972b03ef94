// One table of requests, for a real Dart VM and for Hotwick. See also docs/vm-service.md.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';

import { findTool, missing, start, workload } from './support/index.mjs';
import { connectVm, serveVmProgram } from './support/vm_service.mjs';

const invalid = '-32602 Invalid params';
const internal = '-32603 Internal error';
const badRequest = '-32600 Invalid Request';
const differs = (dart, hotwick) => ({ dart, hotwick });
// These crash a Dart VM or end its service, so none may get them.
const notForDart = (hotwick) => ({ hotwick });

const isolateId = 'MAIN';
const within = (timeOriginMicros, timeExtentMicros) => ({ timeOriginMicros, timeExtentMicros });
const noWindow = { timeOriginMicros: 0, timeExtentMicros: 0 };
const details = (text) => ({ code: -32602, data: { details: text } });
const refusal = (why) => ({ type: 'Error', message: `Cannot set flag: ${why}` });
const recorded = (...recordedStreams) => ({ recorderName: 'Ring', recordedStreams });

// A request is a method with its parameters, a raw message, or "GET PATH". An answer is the
// result's type, the error's code and message, or some members of either. The rows run in order.
const table = [
  [['getVersion'], { type: 'Version', major: 4 }],
  [['getSupportedProtocols'], { protocols: [{ protocolName: 'VM Service', major: 4 }] }],
  [['getVM'], { type: 'VM', name: 'vm', architectureBits: 64, operatingSystem: 'linux',
    isolates: { 0: { type: '@Isolate', name: 'main', isSystemIsolate: false } } }],
  [['nope'], '-32601 Method not found'],
  [['getVersion', { unknown: 1 }], 'Version'],
  [['getVersion', { isolateId }], differs(invalid, 'Version')],
  [['getScripts', { isolateId }], 'ScriptList'],
  [['getStack', { isolateId }], differs('Stack', '-32601 Method not found')],

  ['{"id":"a","method":"getVersion"}', 'Version'],
  ['{"id":1.5,"method":"getVersion","params":null}', 'Version'],
  ['{"id":1,"jsonrpc":"1.0","extra":1,"method":"getVersion"}', 'Version'],
  ['{', differs('closed', '-32700 Parse error')],
  ['[]', differs('closed', badRequest)],
  ['{"id":1}', notForDart(badRequest)],
  ['{"id":1,"method":5}', notForDart(badRequest)],
  ['{"id":{},"method":"getVersion"}', notForDart(badRequest)],
  [['getVersion', []], notForDart(invalid)],
  [['setVMTimelineFlags'], notForDart(invalid)],
  ['GET setVMTimelineFlags', notForDart(invalid)],

  [['getIsolate', { isolateId }], { type: 'Isolate', name: 'main', runnable: true,
    pauseOnExit: false, pauseEvent: { kind: 'Resume' }, breakpoints: [] }],
  ...['getIsolate', 'getCpuSamples', 'clearCpuSamples', 'getMemoryUsage', 'getAllocationProfile',
    'lookupPackageUris'].flatMap((method) => [
    [[method], details(`${method} expects the 'isolateId' parameter`)],
    [[method, { isolateId: 'x' }], details(`${method}: invalid 'isolateId' parameter: x`)],
    [[method, { isolateId: 'isolates/999999999' }], { type: 'Sentinel', kind: 'Collected' }],
  ]),
  [['getIsolate', { isolateId: 'isolates/' }], invalid],
  [['getIsolate', { isolateId: 'isolates/x' }], invalid],
  [['getIsolate', { isolateId: 5 }], differs(internal, invalid)],
  [['lookupPackageUris', { isolateId, uris: ['file:///a', 'b'] }], { uris: [null, null] }],
  [['lookupPackageUris', { isolateId, uris: [] }], { type: 'UriList', uris: [] }],
  [['lookupPackageUris', { isolateId }], invalid],

  [['getCpuSamples', { isolateId, ...within(0, 1) }], { sampleCount: 0, samples: [], ...noWindow }],
  [['getCpuSamples', { isolateId, ...within('0', '1') }], { sampleCount: 0 }],
  [['getCpuSamples', { isolateId, ...within(-5, 1) }], { sampleCount: 0 }],
  [['getCpuSamples', { isolateId, ...within(0, -5) }], { sampleCount: 0 }],
  [['getCpuSamples', { isolateId, timeExtentMicros: 1 }], { samples: { 0: {} } }],
  [['getCpuSamples', { isolateId, ...within(0, 2 ** 52) }], { samples: { 0: {} } }],
  ...['x', 1.5, null].map((origin) => [['getCpuSamples', { isolateId, ...within(origin, 1) }],
    details(`getCpuSamples: invalid 'timeOriginMicros' parameter: ${origin}`)]),
  [['clearCpuSamples', { isolateId }], 'Success'],

  [['getFlagList'], 'FlagList'],
  [['setFlag'], details("setFlag expects the 'name' parameter")],
  [['setFlag', { name: 'profiler' }], details("setFlag expects the 'value' parameter")],
  [['setFlag', { name: 'nope', value: '1' }], refusal('flag not found')],
  [['setFlag', { name: 'profiler', value: 'maybe' }], refusal('invalid value')],
  [['setFlag', { name: 'profile_period', value: 'x' }], refusal('invalid value')],
  [['setFlag', { name: 'pause_isolates_on_start', value: 'false' }], differs('Success', 'Error')],
  [['setFlag', { name: 'profile_period', value: 2000 }], 'Success'],
  [['getCpuSamples', { isolateId, ...within(0, 1) }], { samplePeriod: 2000 }],
  [['setFlag', { name: 'profile_period', value: '250' }], 'Success'],
  [['getCpuSamples', { isolateId, ...within(0, 1) }],
    differs({ samplePeriod: 250 }, { samplePeriod: (us) => us >= 1000 })],
  [['setFlag', { name: 'profiler', value: 'false' }], 'Success'],
  [['getCpuSamples', { isolateId }], '100 Feature is disabled'],
  [`GET getCpuSamples?isolateId=${isolateId}`, differs('100 Feature is disabled', 'CpuSamples')],
  [['setFlag', { name: 'profiler', value: 'true' }], 'Success'],

  [['getMemoryUsage', { isolateId }], { type: 'MemoryUsage', heapUsage: (bytes) => bytes > 0 }],
  [['getAllocationProfile', { isolateId }],
    { memoryUsage: { type: 'MemoryUsage' }, dateLastAccumulatorReset: undefined }],
  [['getAllocationProfile', { isolateId, reset: true }],
    { dateLastAccumulatorReset: (date) => /^\d{13}$/.exec(date)?.[0] === date }],
  [['getAllocationProfile', { isolateId, reset: 'x' }], invalid],
  [['getAllocationProfile', { isolateId, reset: false }], differs(invalid, 'AllocationProfile')],
  [['getAllocationProfile', { isolateId, gc: true }],
    differs({ dateLastServiceGC: Boolean }, { members: [], dateLastServiceGC: undefined })],

  [['getVMTimelineFlags'], differs(recorded(), recorded('Dart', 'gfx'))],
  [['setVMTimelineFlags', { recordedStreams: ['GC', 'Embedder', 'Dart', 'GC'] }], 'Success'],
  ...[['Nope'], ['dart'], 'Dart'].map((recordedStreams) =>
    [['setVMTimelineFlags', { recordedStreams }], invalid]),
  [['getVMTimelineFlags'], recorded('Dart', 'Embedder', 'GC')],
  [['setVMTimelineFlags', { recordedStreams: ['all'] }], 'Success'],
  [['getVMTimelineFlags'], { recordedStreams: { 0: 'API', 9: 'VM' } }],
  [['setVMTimelineFlags', { recordedStreams: [] }], 'Success'],
  [['getVMTimelineFlags'], recorded()],
  [['clearVMTimeline'], 'Success'],
  [['getVMTimelineMicros'], { type: 'Timestamp',
    timestamp: (us) => Math.abs(us - Number(process.hrtime.bigint()) / 1e3) < 60e6 }],
  [['getVMTimeline', within(0, 1)], { type: 'Timeline', ...noWindow,
    traceEvents: (events) => events.every(({ ph }) => ph === 'M') }],
  [['getVMTimeline', within('x', 1)], invalid],

  [['streamListen', { streamId: 'Isolate' }], 'Success'],
  [['streamListen', { streamId: 'Isolate' }], '103 Stream already subscribed'],
  [['streamCancel', { streamId: 'Isolate' }], 'Success'],
  [['streamCancel', { streamId: 'Isolate' }], '104 Stream not subscribed'],
  [['streamListen', { streamId: 'Logging' }], 'Success'],
  [['streamListen', { streamId: 'Nope' }], invalid],
  [['streamCancel', { streamId: 'Nope' }], '104 Stream not subscribed'],
  [['streamListen'], differs(internal, invalid)],

  ['GET getVersion', 'Version'],
  ['GET nope', '-32601 Method not found'],
  ['GET getIsolate', invalid],
  [`GET getIsolate?isolateId=${isolateId}`, 'Isolate'],
  ['GET setVMTimelineFlags?recordedStreams=[Dart,%20GC]', 'Success'],
  ['GET getVMTimelineFlags', recorded('Dart', 'GC')],
  ['GET streamListen?streamId=Isolate', differs('Success', '100 Feature is disabled')],
];

function assertMatches(actual, expected, what) {
  if (typeof expected === 'function') return assert.ok(expected(actual), what);
  if (typeof expected !== 'object' || !expected) return assert.equal(actual, expected, what);
  assert.equal(typeof actual, 'object', what);
  if (Array.isArray(expected)) assert.equal(actual.length, expected.length, what);
  for (const key of Object.keys(expected)) assertMatches(actual[key], expected[key], what);
}

function summary({ result, error }) {
  return result?.type ?? (error ? `${error.code} ${error.message}` : 'closed');
}

async function runTable(uri, server) {
  let client = await connectVm(uri);
  const main = (await client.isolate('main')).isolateId;
  async function ask(text) {
    if (!text.startsWith('GET ')) return client.send(text.replace(isolateId, main));
    const response = await fetch(uri + text.slice(4).replace(isolateId, encodeURIComponent(main)));
    assert.equal(response.status, 200);
    return response.json();
  }
  try {
    for (const [request, answers] of table) {
      const expected = answers.hotwick ? answers[server] : answers;
      if (!expected) continue;
      const text = typeof request === 'string' ? request
        : JSON.stringify({ jsonrpc: '2.0', id: 7, method: request[0], params: request[1] ?? {} });
      const reply = await ask(text);
      const what = `${text} gave ${JSON.stringify(reply).slice(0, 400)}`;
      assertMatches(typeof expected === 'string' ? summary(reply) : reply.result ?? reply.error,
        expected, what);
      if (reply.result) assert.equal(reply.id, text.startsWith('GET ') ? '' : JSON.parse(text).id);
      if (reply.closed) client = await connectVm(uri);
    }
  } finally {
    client.close();
  }
}

const statusWithWrongCode = async (uri) => (await fetch(new URL('/wrong=/getVM', uri))).status;

describe('a Dart VM', { skip: missing('dart') }, () => {
  let dart, uri;
  before(async () => {
    dart = start([findTool('dart'), '--enable-vm-service=0/127.0.0.1', '--no-dds', '--profiler',
      workload('parcels.dart')]);
    await dart.printed(/listening on http\S+\n[^]*done|done[^]*listening on http\S+\n/);
    [, uri] = dart.output.stdout.match(/listening on (http:\/\/127\.0\.0\.1:\S+)/);
  });
  after(async () => {
    dart.child.stdin.end();
    await dart.finished;
  });
  test('answers as the table says', () => runTable(uri, 'dart'));
  test('forbids a wrong code', async () => assert.equal(await statusWithWrongCode(uri), 403));
});

describe('Hotwick', () => {
  let served;
  before(async () => {
    served = await serveVmProgram();
    await served.command('work');
  });
  after(() => served.stop());
  test('answers as the table says', () => runTable(served.uri, 'hotwick'));
  test('has nothing under a wrong code', async () =>
    assert.equal(await statusWithWrongCode(served.uri), 404));
});
