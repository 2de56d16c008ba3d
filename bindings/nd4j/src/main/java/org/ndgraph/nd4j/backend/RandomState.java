package org.ndgraph.nd4j.backend;

import org.nd4j.linalg.api.rng.Random;
import org.nd4j.nativeblas.OpaqueRandomGenerator;

/** Holds the two words of ND4J's generator. The engine fills arrays from them, and this class draws single numbers. */
final class RandomState extends OpaqueRandomGenerator {
  private static final long DEFAULT_NODE = 1298567341;
  /** A single number is the one that an array would have at this position. */
  private static final long POSITION = 1;

  long root;
  long node;

  RandomState(long root, long node) {
    super(null);
    seed(root, node);
  }

  static RandomState of(Random random) {
    Object state = random.getStatePointer();
    if (state instanceof RandomState) {
      return (RandomState) state;
    }
    throw new IllegalStateException("expected a generator from Nd4j.getRandomFactory(), got " + random.getClass());
  }

  /** As in ND4J, a seed of 0 stands for the time. */
  synchronized void seed(long newRoot, long newNode) {
    root = newRoot != 0 ? newRoot : System.currentTimeMillis();
    node = newNode != 0 ? newNode : DEFAULT_NODE;
  }

  synchronized int nextInt() {
    int bits = bitsAt(POSITION);
    advance();
    return bits >= 0 ? bits : Integer.remainderUnsigned(bits, Integer.MAX_VALUE);
  }

  synchronized long nextLong() {
    long bits = (long) bitsAt(POSITION) << Integer.SIZE | Integer.toUnsignedLong(bitsAt(POSITION << Integer.SIZE));
    advance();
    return bits >= 0 ? bits : Long.remainderUnsigned(bits, Long.MAX_VALUE);
  }

  synchronized float nextFloat() {
    int bits = bitsAt(POSITION);
    advance();
    return (bits >>> 9) * 0x1p-23f;
  }

  private int bitsAt(long position) {
    long first = root | (position + 2) * (node + 24243287);
    long second = node ^ (position + 2) * (first + 723829);
    return Integer.rotateLeft((int) (first ^ second) * 0x9E3779BB, 5) * 5;
  }

  private void advance() {
    int low = (int) node;
    int mixed = low ^ (int) (node >>> Integer.SIZE);
    node = (long) Integer.rotateLeft(mixed, 13) << Integer.SIZE
        | Integer.toUnsignedLong(Integer.rotateLeft(low, 26) ^ mixed ^ mixed << 9);
  }
}
