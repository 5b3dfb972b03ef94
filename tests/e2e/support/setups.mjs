// The circumstances in which Hotwick runs: which user, which engine, and whether perf is refused.
import { memoize } from './files.mjs';
import { run } from './processes.mjs';
import { program } from './programs.mjs';
import { machineLimit } from './tools.mjs';

/**
 * @typedef {object} Setup
 * @property {'root' | 'unprivileged'} [user] Whoever runs the tests, unless given.
 * @property {boolean} [withoutPerf] Refuse perf_event_open, as a default container does.
 * @property {'auto' | 'perf' | 'signal'} [engine] Passed to --engine, if given.
 *
 * @typedef {Setup & {name: string, skip: string | false, expectedEngine: string}} NamedSetup
 */

export const isRoot = process.getuid() === 0;

const asNobody = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];

/** @param {Setup} setup @returns {string[]} What to put before a command to run it so. */
export function setupPrefix({ user, withoutPerf }) {
  return [
    ...(isRoot && user === 'unprivileged' ? asNobody : []),
    ...(withoutPerf ? [program('without_perf')] : []),
  ];
}

/**
 * Tries something that a kernel or container may forbid.
 * @param {string[]} command
 * @returns {string | false} A reason to skip, if the command fails.
 */
export function refused(command) {
  const { status, stderr } = run(command, { status: null });
  return status === 0 ? false : machineLimit(stderr.split('\n')[0]);
}

/**
 * @param {...string} flags For unshare.
 * @returns {{prefix: string[], skip: string | false}} How to run a command in new namespaces.
 */
export function inNamespaces(...flags) {
  const prefix = ['unshare', ...(isRoot ? [] : ['--map-root-user']), ...flags];
  return { prefix, skip: refused([...prefix, 'true']) };
}

const perfRefused = memoize((user) => refused([...setupPrefix({ user }), program('perf_allowed')]));

/** @param {Setup} setup @returns {NamedSetup} */
export function describeSetup(setup) {
  const { user, withoutPerf, engine } = setup;
  const noPerf = withoutPerf || perfRefused(user);
  const expectedEngine = engine === 'signal' || noPerf ? 'signal' : 'perf';
  const skip = (user === 'root' && !isRoot && machineLimit('the tests do not run as root'))
    || (engine === 'perf' && perfRefused(user));
  const name = [user, withoutPerf && 'perf refused', `${engine ?? expectedEngine} engine`];
  return { ...setup, name: name.filter(Boolean).join(', '), skip, expectedEngine };
}

/**
 * Each engine, asked for by name:
 *   for (const setup of engines()) test(setup.name, { skip: setup.skip }, ...)
 * @returns {NamedSetup[]}
 */
export function engines() {
  return ['perf', 'signal'].map((engine) => describeSetup({ engine }));
}

/** Both users, with and without perf; Hotwick picks the engine. @returns {NamedSetup[]} */
export function allSetups() {
  return ['root', 'unprivileged'].flatMap((user) =>
    [false, true].map((withoutPerf) => describeSetup({ user, withoutPerf })));
}
