// Works until its standard input ends. A second isolate runs from the start. The line "errand"
// makes one that soon ends, and "flood" makes more timeline events at once than the VM can hold.
import 'dart:async';
import 'dart:convert';
import 'dart:developer';
import 'dart:io';
import 'dart:isolate';

class Crate {
  final int size;
  Crate(this.size);
}

final crates = List.generate(4321, Crate.new);

@pragma('vm:never-inline')
int grind(int depth) => depth < 2 ? depth : grind(depth - 1) + grind(depth - 2);

@pragma('vm:never-inline')
int errand(int depth) => depth < 2 ? 1 : errand(depth - 1) + errand(depth - 2);

void steady(_) => Timer.periodic(const Duration(milliseconds: 40), (_) => grind(28));

Future<void> main() async {
  final side = await Isolate.spawn(steady, null, debugName: 'steady');
  var rounds = 0;
  final timer = Timer.periodic(const Duration(milliseconds: 30), (_) {
    Timeline.timeSync('round', () => grind(31));
    print('round ${++rounds} of ${crates.length}');
  });
  await for (final line in stdin.transform(utf8.decoder).transform(const LineSplitter())) {
    if (line == 'errand') await Isolate.run(() => errand(35), debugName: 'brief');
    for (var i = 0; line == 'flood' && i < 100000; i++) {
      Timeline.instantSync('drop');
    }
    print('$line done');
  }
  timer.cancel();
  side.kill();
}
