import java.nio.file.Files;
import java.nio.file.Path;
import java.util.StringTokenizer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/** Crowds of parked threads. */
final class Parks extends Peer {
    static final int FRAMES_PER_KIB = 8, EVERYONE = -1;
    static final long[] WORDS = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    static final long SUM_OF_WORDS = 78;

    static final class Relay {
        final Thread[] threads;
        final CountDownLatch arrived;
        final int n, hopsPerSample;
        volatile int holder;
        int hops;

        Relay(int n, int hopsPerSample) {
            this.threads = new Thread[n + 1];
            this.arrived = new CountDownLatch(n);
            this.n = this.holder = n;
            this.hopsPerSample = hopsPerSample;
        }

        void pass(int to) {
            holder = to;
            LockSupport.unpark(threads[to]);
        }

        int takePart(int me) {
            arrived.countDown();
            for (int visits = 0; ; ) {
                LockSupport.park();
                int seen = holder;
                if (seen == EVERYONE) return visits;
                if (seen != me) continue;
                visits++;
                int other = pick(++hops, n - 1);
                pass(hops % hopsPerSample == 0 ? n : other >= me ? other + 1 : other);
            }
        }

        /** A frame cannot hold an array. Twelve words that live across the call make a compiled one about 128 bytes. */
        int descend(int frames, int me) {
            long a = WORDS[0], b = WORDS[1], c = WORDS[2], d = WORDS[3], e = WORDS[4], f = WORDS[5];
            long g = WORDS[6], h = WORDS[7], i = WORDS[8], j = WORDS[9], k = WORDS[10], l = WORDS[11];
            int visits = frames == 1 ? takePart(me) : descend(frames - 1, me);
            check(visits + a + b + c + d + e + f + g + h + i + j + k + l, visits + SUM_OF_WORDS);
            return visits;
        }
    }

    static void relay(Sampler sampler, int kib, int n, int hops) throws Exception {
        var relay = new Relay(n, hops);
        var visits = new AtomicInteger();
        for (int i = 0; i < n; i++) {
            int me = i;
            relay.threads[i] = Thread.startVirtualThread(() -> visits.addAndGet(relay.descend(kib * FRAMES_PER_KIB, me)));
        }
        relay.threads[n] = Thread.currentThread();
        relay.arrived.await();
        int samples = sampler.repeat(() -> {
            long start = System.nanoTime();
            relay.pass(0);
            while (relay.holder != n) LockSupport.park();
            return nsPer(start, hops);
        });
        relay.holder = EVERYONE;
        for (int i = 0; i < n; i++) LockSupport.unpark(relay.threads[i]);
        for (int i = 0; i < n; i++) relay.threads[i].join();
        check(visits.get(), samples * hops);
    }

    static void parkedBytes(int n) throws Exception {
        // Compiled frames are smaller than interpreted ones, so warm up on small batches.
        for (int i = 0; i < 1000; i++) whileParked(100, () -> {});
        memFree();
        long heap = heapAfterGc(), free = memFree();
        whileParked(n, () -> {
            report("parked_heap_bytes", (double) (heapAfterGc() - heap) / n);
            report("parked_bytes", (double) (free - memFree()) / n);
        });
    }

    static void whileParked(int n, Task measure) throws Exception {
        var latch = new CountDownLatch(1);
        var arrived = new AtomicInteger();
        var threads = new Thread[n];
        for (int i = 0; i < n; i++) {
            threads[i] = spawn(() -> {
                arrived.incrementAndGet();
                latch.await();
            });
        }
        while (arrived.get() < n) Thread.sleep(1);
        measure.run();
        latch.countDown();
        for (var thread : threads) thread.join();
    }

    static long heapAfterGc() {
        System.gc();
        return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
    }

    /** MemFree plus the pages on per-CPU free lists, which MemFree leaves out. */
    static long memFree() throws Exception {
        var words = new StringTokenizer(Files.readString(Path.of("/proc/zoneinfo")));
        long pages = 0;
        while (words.hasMoreTokens()) {
            String word = words.nextToken();
            if (word.equals("nr_free_pages") || word.equals("count:")) pages += Long.parseLong(words.nextToken());
        }
        return 4096 * pages;
    }
}
