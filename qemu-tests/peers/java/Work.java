import java.util.Arrays;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

/** Threads that allocate or compute. */
final class Work extends Peer {
    static final int BATCHES_IN_FLIGHT = 16, SMALLEST = 16, DOUBLINGS = 11, LEAVES = 2048, ROUNDS = 10_000;
    static final long SUM_OF_LEAVES = 4_345_828_798_497L, NAP_MS = 1;
    static volatile long sink;

    record Block(long a, long b, long c, long d, long e, long f, long g, long h) {}

    static double allocRemote(int batches, int each) throws Exception {
        var queue = new ArrayBlockingQueue<Block[]>(BATCHES_IN_FLIGHT);
        long sum = 0, start = System.nanoTime();
        var producer = spawn(() -> {
            for (int i = 0; i < batches; i++) {
                var batch = new Block[each];
                for (int n = 0; n < each; n++) batch[n] = new Block(n, n, n, n, n, n, n, n);
                queue.put(batch);
            }
        });
        for (int i = 0; i < batches; i++) {
            for (var block : queue.take()) sum += block.h;
        }
        producer.join();
        check(sum, batches * sumBelow(each));
        return nsPer(start, batches * each);
    }

    static void allocMixed(Sampler sampler, int threads, int each, int live) throws Exception {
        var tables = new byte[threads][live][];
        for (var table : tables) Arrays.setAll(table, slot -> block(slot, slot));
        var seeds = new AtomicLong();
        sampler.repeat(() -> {
            long start = System.nanoTime();
            forkJoin(threads, i -> {
                long first = seeds.addAndGet(each);
                for (int n = 0; n < each; n++) {
                    int slot = pick(~(first + n), live);
                    check(tables[i][slot][0], (byte) slot);
                    tables[i][slot] = block(slot, first + n);
                }
                return 0;
            });
            return nsPer(start, threads * each);
        });
    }

    static byte[] block(int slot, long seed) {
        long random = scramble(seed);
        int least = SMALLEST << Long.numberOfTrailingZeros(random | 1 << DOUBLINGS);
        var block = new byte[least + (int) (random >> DOUBLINGS + 1 & least - 1)];
        block[0] = (byte) slot;
        return block;
    }

    static long leaf(long value) {
        for (int round = 0; round < ROUNDS; round++) value = scramble(value + round);
        return value;
    }

    static double tree(int leaves) throws Exception {
        long start = System.nanoTime(), sum = subtree(0, leaves);
        if (leaves == LEAVES) check(sum, SUM_OF_LEAVES);
        return ms(start);
    }

    static long subtree(int first, int size) throws Exception {
        if (size == 1) return leaf(first);
        int given = 1 + pick(first + size, size / 4);
        var result = new long[1];
        var child = spawn(() -> result[0] = subtree(first, given));
        long kept = subtree(first + given, size - given);
        child.join();
        return kept + result[0];
    }

    /** The hogs are platform threads, since a virtual thread that never blocks would starve the sleeper for good. */
    static double lateness(int hogs, int naps) throws Exception {
        var done = new AtomicBoolean();
        var threads = new Thread[hogs];
        Arrays.setAll(threads, _ -> Thread.ofPlatform().start(() -> {
            while (!done.get()) sink = leaf(sink);
        }));
        var late = new long[naps];
        for (int i = 0; i < naps; i++) {
            long start = System.nanoTime();
            Thread.sleep(NAP_MS);
            late[i] = System.nanoTime() - start - NAP_MS * 1_000_000;
        }
        done.set(true);
        for (var thread : threads) thread.join();
        Arrays.sort(late);
        return late[naps * 99 / 100 - 1] / 1e3;
    }
}
