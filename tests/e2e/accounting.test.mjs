// Every microsecond that the kernel counts is in the profile, on the right thread and function.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import {
  allSetups, assertCpuTime, assertNear, assertTimeUnder, describeSetup, engines, folded,
  hotwickCommand, inNamespaces, missing, program, programsDir, record, recordCommand, reportJson,
  run, shareMargin, stalledUs, tempDir, tempFile, timeUnder, withKernelTimes,
} from './support/index.mjs';

function recordTimed(command, options) {
  const timed = withKernelTimes(command);
  const { file, stderr } = record(timed.command, options);
  const report = reportJson(file);
  const { cpuUs } = timed.read();
  // Perf's clock also runs while a hypervisor has taken the CPU away.
  assert.ok(report.cpu_us > 0.97 * cpuUs && report.cpu_us < 1.15 * cpuUs + 20_000,
    `${report.cpu_us} us against the kernel's ${cpuUs}`);
  return { file, stderr, report, cpuUs };
}

const ownPids = inNamespaces('--pid', '--fork', '--mount-proc');
const workers = (report) => report.threads.filter(({ name }) => name === 'equal');

for (const setup of engines()) {
  const options = { skip: setup.skip };

  for (const rate of ['99', '10000', '1000000']) {
    test(`equal threads are equal at ${rate} Hz: ${setup.name}`, options, () => {
      const { report, cpuUs } = recordTimed([program('equal_threads'), '4', '150000'],
        { ...setup, flags: ['-F', rate] });
      assert.equal(workers(report).length, 4);
      // A stall near a thread's end makes it overshoot, which the kernel's total shows.
      const over = Math.max(cpuUs - 4 * 150_000, 0);
      for (const thread of workers(report)) {
        assertCpuTime(thread.cpu_us, 150_000, 'a thread', { over });
      }
      const possible = Math.min(rate, report.engine === 'perf' ? 20_000 : 1000);
      assert.ok(report.rate_hz < 1.3 * possible, `a rate of ${report.rate_hz} is impossible`);
    });
  }

  test(`threads shorter than a period add up: ${setup.name}`, options, () => {
    const { report, stderr } = recordTimed([program('equal_threads'), '1500', '200', 'serial'],
      setup);
    assert.equal(workers(report).length, 1500);
    assert.ok(workers(report).every((thread) => thread.cpu_us >= 150));
    assert.match(stderr, /\[unsampled\] is|No samples/);
  });

  test(`1,000 live threads with 256 descriptors: ${setup.name}`, options, () => {
    const file = tempFile('many.hwk');
    run(['prlimit', '--nofile=256', ...hotwickCommand(), 'record', '--engine', setup.engine,
      '--wall', '-o', file, '--', program('equal_threads'), '1000', '1000']);
    const threads = workers(reportJson(file));
    assert.equal(threads.length, 1000);
    assert.ok(threads.every((thread) => thread.cpu_us >= 900));
  });

  test(`an exec by another thread than the main one counts once: ${setup.name}`, options, () => {
    const { file, report } = recordTimed([program('thread_exec'), program('spin'), '100'],
      { ...setup, flags: ['-F', '10000'] });
    assert.deepEqual(report.threads.map(({ name }) => name).filter((name) => /^[st]/.test(name))
      .sort(), ['spin', 'thread_exec', 'thread_exec']);
    assertCpuTime(reportJson(file, ['--process', 'thread_exec']).cpu_us, 300_000, 'the first');
    assertTimeUnder(folded(file), 'spin_crunch', 100_000);
  });

  test(`a parallel build shows each compiler: ${setup.name}`,
    { skip: setup.skip || missing('make') }, () => {
      const dir = tempDir();
      const names = ['known_split', 'sleeper', 'equal_threads', 'fork_exec_storm'];
      fs.writeFileSync(path.join(dir, 'Makefile'),
        `VPATH = ${programsDir}\nCC = gcc\nCFLAGS = -O2\nall: ${names.join('.o ')}.o\n`);
      const { report } = recordTimed(['make', '-j2', '-C', dir], setup);
      for (const tool of ['cc1', 'as']) {
        const runs = report.processes.filter(({ name }) => name === tool);
        assert.equal(runs.length, names.length, tool);
      }
    });

  test(`a pid that is used again starts a new account: ${setup.name}`,
    { skip: setup.skip || ownPids.skip }, () => {
      const output = tempFile('profile.hwk');
      const command = [program('reused_pid'), program('spin'), '100'];
      run([...ownPids.prefix, ...recordCommand(command, { ...setup, output })]);
      assertTimeUnder(folded(output), 'spin_crunch', 400_000);
    });

  test(`work in step with the clock is fair, or flagged: ${setup.name}`, options, () => {
    const { file, stderr } = record([program('lockstep_1ms')], setup);
    if (setup.expectedEngine === 'signal') {
      assert.match(stderr.replace(/\s+/g, ' '), /repeats in step with it is misjudged/);
      return;
    }
    const stacks = folded(file);
    const [major, minor] = ['major',
      'minor'].map((part) => timeUnder(stacks, `frame_${part}_crunch`));
    // The samples sweep the millisecond only a few times, so they are not independent.
    assertNear(major / (major + minor), 0.75, 0.15, 'the major share');
  });
}

for (const setup of allSetups()) {
  test(`time in system calls is not lost: ${setup.name}`, { skip: setup.skip }, () => {
    const { file, report } = recordTimed([program('half_system')], setup);
    const stacks = folded(file);
    const margin = shareMargin(0.5, report.samples) + stalledUs(stacks) / report.cpu_us;
    const [user, caller, hidden] = ['user_half', 'system_half', '[kernel]']
      .map((name) => timeUnder(stacks, name) / report.cpu_us);
    assertNear(user, 0.5, margin, 'the computing half');
    const seesKernel = report.engine === 'signal' || setup.user === 'root';
    assertNear(seesKernel ? caller : caller + hidden, 0.5, margin, 'the reading half');
  });
}

const refusals = ['EACCES', 'ENOSYS', 'ENOENT', 'EINVAL']
  .map((name) => `(SECCOMP_RET_ERRNO|${name})`);
for (const refusal of [...refusals, 'SECCOMP_RET_KILL_PROCESS']) {
  test(`perf refused by ${refusal} falls back to signals`, () => {
    const file = tempFile('profile.hwk');
    run([program('without_perf', { flags: [`-DREFUSAL=${refusal}`] }),
      ...hotwickCommand(), 'record', '-o', file, '--', program('spin'), '100']);
    assert.equal(reportJson(file).engine, 'signal');
    assertTimeUnder(folded(file), 'spin_crunch', 100_000);
  });
}

const perf = describeSetup({ engine: 'perf' });
test('no event is refreshed, which can freeze a kernel',
  { skip: perf.skip || missing('strace') }, () => {
    const trace = tempFile('trace');
    run(['strace', '-o', trace, '-e', 'trace=ioctl', ...hotwickCommand(), 'record',
      '-o', '/dev/null', '--', program('spin'), '50'], { env: { ASAN_OPTIONS: 'detect_leaks=0' } });
    const calls = fs.readFileSync(trace, 'utf8');
    assert.match(calls, /PERF_EVENT_IOC_SET_OUTPUT/);
    assert.doesNotMatch(calls, /PERF_EVENT_IOC_REFRESH/);
  });

test('a process whose birth was lost is still counted', { skip: perf.skip }, () => {
  // At this rate the rings are small, and the mappings of 400 programs overflow theirs.
  const script = `kill -STOP $PPID; for i in $(seq 400); do /bin/true; done
    kill -CONT $PPID; /bin/true`;
  const [, cpu] = fs.readFileSync('/proc/self/status', 'utf8').match(/Cpus_allowed_list:\s*(\d+)/);
  const { file } = record(['taskset', '-c', cpu, 'sh', '-c', script],
    { ...perf, flags: ['-F', '100'] });
  const { processes, notes } = reportJson(file);
  assert.ok(notes.some(({ code }) => code === 'lost-mappings'));
  assert.equal(new Set(processes.map(({ pid }) => pid).filter(Boolean)).size, 403);
});
