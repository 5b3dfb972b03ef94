// Edge cases of the DevTools protocol, and the check that a server gives the answers of the table.
//
// A case sends its messages on a fresh connection. `answer` is what the last one gets. Where we
// differ on purpose, `peer` is the other server's answer, and `difference` is a phrase of
// docs/devtools.md.
import assert from 'node:assert/strict';

import { discover, openCdp } from './cdp.mjs';

const request = (method, params) => ({ id: 1, method, params });
const [enable, disable, start, stop] = ['enable', 'disable', 'start', 'stop']
  .map((name) => request(`Profiler.${name}`));
const interval = (value) => request('Profiler.setSamplingInterval', { interval: value });

// A result is known by its keys, and an error by its code and message.
const result = (...keys) => ({ id: 1, result: keys });
const error = (code, message) => ({ id: 1, error: [code, message] });
const withoutId = ({ error: fault }) => ({ error: fault });
const notFound = (method) => error(-32601, `'${method}' wasn't found`);
const invalid = error(-32602, 'Invalid parameters');
const notEnabled = error(-32000, 'Profiler is not enabled');
const noProfile = error(-32000, 'No recording profiles found');
const notJson = withoutId(error(-32700, 'Message must be a valid JSON'));
const noId = withoutId(error(-32600, "Message must have integer 'id' property"));
const noMethod = error(-32600, "Message must have string 'method' property");
const extraKey = error(-32600,
  "Message has property other than 'id', 'method', 'sessionId', 'params'");

const same = (name, send, answer) => ({ name, send, answer: [answer] });
const differs = (name, send, answer, peer, difference) => (
  { name, send, answer: [answer], peer: [peer], difference });
// Node's second answer has an id that was never set.
const malformed = (name, message, answer) => ({
  ...same(name, [message], answer),
  peer: [answer, withoutId(notFound(''))],
  difference: 'A malformed message',
});
const stops = (name, send) => differs(name, send, result('profile', 'samplingInterval', 'warnings'),
  result('profile'), 'The result of `Profiler.stop`');
const lacking = (method, peer) => (
  differs(method, [request(method)], notFound(method), peer, 'Other methods and domains'));

export const nodeCases = [
  same('enable', [enable], result()),
  same('enable twice', [enable, enable], result()),
  same('disable without enable', [disable], result()),
  same('disable twice', [enable, disable, disable], result()),
  same('start', [enable, start], result()),
  same('start twice', [enable, start, start], result()),
  same('start before enable', [start], notEnabled),
  same('start after disable', [enable, disable, start], notEnabled),
  stops('stop', [enable, start, stop]),
  stops('stop after enable again', [enable, start, enable, stop]),
  stops('a second recording', [enable, start, stop, start, stop]),
  stops('stop after the longest interval', [enable, interval(2 ** 31 - 1), start, stop]),
  same('stop before enable', [stop], noProfile),
  same('stop before start', [enable, stop], noProfile),
  same('stop twice', [enable, start, stop, stop], noProfile),
  same('stop twice after two starts', [enable, start, start, stop, stop], noProfile),
  same('stop after disable', [enable, start, disable, stop], noProfile),
  same('disable discards', [enable, start, disable, enable, stop], noProfile),

  same('an interval before enable', [interval(100)], result()),
  same('an interval after stop', [enable, start, stop, interval(5000)], result()),
  same('an interval while running', [enable, start, interval(5000)],
    error(-32000, 'Cannot change sampling interval when profiling.')),
  same('a bad interval while running', [enable, start, interval('1')], invalid),
  ...[0, -1].map((value) => same(`the interval ${value}`, [interval(value)], result())),
  ...[undefined, null, '100', 1.5, true, 2 ** 31].map((value) => (
    same(`the interval ${JSON.stringify(value)}`, [interval(value)], invalid))),
  same('the interval 100.0',
    ['{"id":1,"method":"Profiler.setSamplingInterval","params":{"interval":100.0}}'], result()),
  ...[undefined, null, []].map((params) => same(`an interval in params ${JSON.stringify(params)}`,
    [request('Profiler.setSamplingInterval', params)], invalid)),

  ...[null, [], { unknown: 1 }].map((params) => (
    same(`params ${JSON.stringify(params)}`, [{ ...enable, params }], result()))),
  ...[3, 'x', true].map((params) => same(`params ${JSON.stringify(params)}`,
    [{ ...enable, params }], error(-32600, "Message may have object 'params' property"))),
  ...['Profiler.nope', 'Nope.enable', 'profiler.enable', 'Profiler', 'Profiler.', ''].map(
    (method) => same(`the method "${method}"`, [request(method)], notFound(method))),
  ...[0, -5, 2 ** 31 - 1].map(
    (id) => same(`the id ${id}`, [{ ...enable, id }], { ...result(), id })),
  same('the id 1.0', ['{"id":1.0,"method":"Profiler.enable"}'], result()),
  same('a sessionId', [{ ...enable, sessionId: 'x' }], result()),
  same('a sessionId that is a number', [{ ...enable, sessionId: 3 }],
    error(-32600, "Message may have string 'sessionId' property")),
  same('a further key', [{ ...enable, jsonrpc: '2.0' }], extraKey),
  differs('a further key before the id', [{ jsonrpc: '2.0', ...enable }], extraKey,
    withoutId(extraKey), 'A fault before the `id`'),
  differs('a repeated key', ['{"id":1,"id":2,"method":"Profiler.enable"}'], result(),
    error(-32700, 'CBOR: duplicate map key at position 12'), 'A repeated key'),

  ...['', '{', '[]', '3', 'null', '{"id":1,"method":"Profiler.enable"} x'].map(
    (text) => malformed(`the text '${text}'`, text, notJson)),
  malformed('2,000 levels of nesting',
    `{"id":1,"method":"Profiler.enable","params":${'['.repeat(2000)}${']'.repeat(2000)}}`, notJson),
  differs('100 levels of nesting',
    [`{"id":1,"method":"Profiler.enable","params":${'['.repeat(100)}${']'.repeat(100)}}`], notJson,
    result(), 'Nesting'),
  ...[undefined, null, '1', 1.5, 2 ** 31].map(
    (id) => malformed(`the id ${JSON.stringify(id)}`, { ...enable, id }, noId)),
  malformed('no method', { id: 1 }, noMethod),
  malformed('a method that is a number', request(3), noMethod),

  lacking('Runtime.getIsolateId', result('id')),
  lacking('Profiler.stopPreciseCoverage', notEnabled),
  lacking('NodeTracing.getCategories', result('categories')),
  differs('Tracing.start', [request('Tracing.start')], result(), notFound('Tracing.start'),
    '`Tracing` and `IO`'),
];

const trace = (params) => request('Tracing.start', { categories: '-*,nothing', ...params });
const end = request('Tracing.end');
const noStream = error(-32602, 'Invalid stream handle');

export const chromiumCases = [
  same('end before start', [end], error(-32000, 'Tracing is not started')),
  same('categories and a traceConfig', [trace({ traceConfig: {} })], error(-32602,
    'Either trace config (preferred), or categories+options should be specified, but not both.')),
  same('categories that are a number', [trace({ categories: 3 })], invalid),
  same('a traceConfig that is a string', [request('Tracing.start', { traceConfig: '' })], invalid),
  same('read without a handle', [request('IO.read', {})], invalid),
  same('read with a wrong handle', [request('IO.read', { handle: '99' })], noStream),
  same('close with a wrong handle', [request('IO.close', { handle: '99' })], noStream),
  differs('a trace as proto', [trace({ streamFormat: 'proto' })], invalid,
    error(-32602, 'Proto format is only supported when using stream transfer mode.'),
    '`streamFormat`'),
  same('start twice', [trace(), trace()],
    error(-32000, 'Tracing has already been started (possibly in another tab).')),
];

export const pathCases = [
  ...['/json', '/json/', '/json/list', '/json/list/', '/json/version', '/json/version/',
    '/JSON/Version', '/json/protocol'].map((path) => ({ path, answer: 200 })),
  ...['/', '/json/new', '/json/versions'].map((path) => (
    { path, answer: 404, peer: 400, difference: 'An unknown HTTP path' })),
  { path: '/json/list?x=1', answer: 200, peer: 400, difference: 'A query after' },
];

function summarize({ id, result: members, error: fault }, index) {
  return {
    ...(id === undefined || index ? {} : { id }),
    ...(fault ? { error: [fault.code, fault.message] } : { result: Object.keys(members).sort() }),
  };
}

async function answersTo(url, send) {
  const { socket, received, next } = await openCdp(url);
  let answers;
  for (const message of send) {
    socket.send(typeof message === 'string' ? message : JSON.stringify(message));
    const first = await next((each) => !each.method);
    // Any second answer comes before that of a further request.
    socket.send(JSON.stringify({ id: 2, method: 'Fence.fence' }));
    await next((each) => each.error?.message.includes('Fence.fence'));
    answers = [first, ...received.splice(0).filter((each) => !each.method)];
  }
  socket.close();
  return answers.map(summarize);
}

/** @param {string} url @param {object[]} cases @param {'ours' | 'peer'} side */
export async function checkCases(url, cases, side) {
  const [actual, expected] = [{}, {}];
  for (const { path, name = path, send, answer, peer = answer } of cases) {
    assert.ok(!(name in actual), `two cases are called ${name}`);
    actual[name] = path ? (await discover(url, path)).status : await answersTo(url, send);
    expected[name] = side === 'peer' ? peer : answer;
  }
  assert.deepEqual(actual, expected);
}
