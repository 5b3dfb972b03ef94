// Draws frames beside two isolates of one name. The line "birth" makes an isolate that soon ends,
// "crowd" starts to fill the VM's rings quickly, and "calm" stops that. Each line is then marked as
// a zone. With an argument there are no twins.
import 'dart:async';
import 'dart:convert';
import 'dart:developer';
import 'dart:io';
import 'dart:isolate';

@pragma('vm:never-inline')
int grind(int depth) => depth < 2 ? depth : grind(depth - 1) + grind(depth - 2);

@pragma('vm:never-inline')
int errand(int depth) => depth < 2 ? 1 : errand(depth - 1) + errand(depth - 2);

int leaf() {
  var value = 1;
  for (var i = 0; i < 400000; i++) {
    value = (value * 31 + i) % 1000003;
  }
  return value;
}

// A deep stack takes several slots of the ring.
@pragma('vm:never-inline')
int descend(int depth) => depth == 0 ? leaf() : descend(depth - 1) + 1;

void twin(_) => Timer.periodic(const Duration(milliseconds: 50), (_) => grind(27));

void crowd(_) {
  descend(250);
  for (var i = 0; i < 100; i++) {
    Timeline.timeSync('PAINT', () {});
  }
}

Future<void> main(List<String> arguments) async {
  for (var i = 0; i < (arguments.isEmpty ? 2 : 0); i++) {
    await Isolate.spawn(twin, null, debugName: 'twin');
  }
  Timer? crowding;
  var frame = 0;
  Timer.periodic(const Duration(milliseconds: 40), (_) {
    Timeline.timeSync('Animator::BeginFrame', () => grind(26));
    Timeline.timeSync('Rasterizer::DoDraw', () {
      sleep(Duration(milliseconds: const [0, 9, 0, 17, 0, 34][frame % 6]));
      if (frame++ % 4 == 0) Timeline.timeSync('shader_compile', () => grind(24));
    });
  });
  print('ready');
  await for (final line in stdin.transform(utf8.decoder).transform(const LineSplitter())) {
    if (line == 'birth') await Isolate.run(() => errand(34), debugName: 'newborn');
    if (line == 'crowd') crowding = Timer.periodic(const Duration(milliseconds: 4), crowd);
    if (line == 'calm') crowding?.cancel();
    Timeline.timeSync(line, () {});
    print('$line done');
  }
  exit(0);
}
