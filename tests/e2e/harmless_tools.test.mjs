// Everyday programs do not notice the preloaded runtime.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { missing, program, record, run, tempDir } from './support/index.mjs';

const realCommands = {
  bash: 'trap "echo urgent" URG; kill -URG $$; for ((i = 0; i < 30000; i++)); do :; done; '
    + 'echo "$(echo a | tr a b)"; trap -p; grep -E "SigBlk|SigIgn" /proc/self/status; exit 3',
  make: 'printf "all: a b\\na b:\\n\\t@echo made\\n" >Makefile && make -j2',
  git: 'git init -q . && seq 50000 >f && git add f && git write-tree && git grep -c 1 && git gc -q',
  python3: `python3 -c 'import multiprocessing as m, signal, subprocess as s
print(m.Pool(2).map(sum, [range(3000000)] * 4), s.check_output(["echo"]))
print(signal.pthread_sigmask(0, []), signal.getsignal(signal.SIGURG))'`,
  node: `node -e 'let s = 0; for (let i = 0; i < 3e7; i++) s += i;
console.log(s, String(child_process.execSync("echo child")))'`,
  java: `echo 'class A { public static void main(String[] a) { try { main(a); }
catch (StackOverflowError e) { System.out.println("caught"); System.exit(0); } } }' >A.java
java A.java | head -1`,
  cargo: 'cargo init -q --vcs none --name greet && cargo run -q --offline',
  gdb: 'gdb -q -nx -batch -ex run --args "$0" work 2>&1 '
    + '| grep -E "^ok|signal|exited normally" | tr -d 0-9',
};

// These three are too large to install for one test.
const optional = ['java', 'cargo', 'gdb'];

for (const [tool, script] of Object.entries(realCommands)) {
  if (optional.includes(tool) && missing(tool)) continue;
  test(`${tool} behaves under the signal engine as it does bare`, { skip: missing(tool) }, () => {
    const command = ['bash', '-c', `exec 2>&1; ${script}`, program('portable_work')];
    const bare = run(command, { cwd: tempDir(), status: tool === 'bash' ? 3 : 0 });
    const { stdout, stderr } = record(command,
      { engine: 'signal', cwd: tempDir(), status: bare.status });
    assert.equal(stdout, bare.stdout);
    assert.doesNotMatch(stderr, /overwritten/);
  });
}
