// Works for a while, prints "done", and then waits for its standard input to end.
import 'dart:developer';
import 'dart:io';

class Parcel {
  final int size;
  Parcel(this.size);

  @pragma('vm:never-inline')
  int weigh(int depth) => depth < 2 ? size : weigh(depth - 1) + weigh(depth - 2);
}

final parcels = List.generate(1234, Parcel.new);

Future<void> main() async {
  UserTag('weighing').makeCurrent();
  var sum = 0;
  for (var i = 0; i < 60; i++) {
    sum += parcels[i].weigh(28);
  }
  print('done $sum');
  await stdin.drain<void>();
  exit(parcels.isEmpty ? 1 : 0);
}
