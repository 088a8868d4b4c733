import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/** Spawning, joining, yielding, sleeping and cancelling. Plain threads do less work than a StructuredTaskScope. */
final class Threads extends Peer {
    static double spawnJoin(int n) throws Exception {
        var sum = new long[1];
        long start = System.nanoTime();
        for (int i = 0; i < n; i++) {
            int index = i;
            Thread.startVirtualThread(() -> sum[0] += index).join();
        }
        check(sum[0], sumBelow(n));
        return nsPer(start, n);
    }

    static double spawnMany(int n) throws Exception {
        long start = System.nanoTime();
        check(forkJoin(n, i -> i), sumBelow(n));
        return nsPer(start, n);
    }

    static double yields(int threads, int each) throws Exception {
        long start = System.nanoTime();
        check(forkJoin(threads, _ -> {
            int count = 0;
            for (; count < each; count++) Thread.yield();
            return count;
        }), threads * each);
        return nsPer(start, threads * each);
    }

    static double skynet(int leaves) throws Exception {
        long start = System.nanoTime();
        check(subtree(0, leaves), sumBelow(leaves));
        return ms(start);
    }

    static long subtree(int first, int size) throws Exception {
        return size == 1 ? first : forkJoin(10, i -> subtree(first + i * (size / 10), size / 10));
    }

    static double sleep(int n, int millis) throws Exception {
        long start = System.nanoTime();
        check(forkJoin(n, _ -> {
            Thread.sleep(millis);
            return 1;
        }), n);
        return ms(start);
    }

    static double fanOut(int scopes, int children) throws Exception {
        long start = System.nanoTime();
        for (int scope = 0; scope < scopes; scope++) check(forkJoin(children, i -> i), sumBelow(children));
        return nsPer(start, scopes * children);
    }

    static double cancel(int scopes, int children) throws Exception {
        long start = System.nanoTime();
        var owner = Thread.currentThread();
        for (int scope = 0; scope < scopes; scope++) {
            AtomicInteger started = new AtomicInteger(), cancelled = new AtomicInteger();
            var threads = new Thread[children];
            for (int i = 0; i < children; i++) {
                threads[i] = Thread.startVirtualThread(() -> {
                    if (started.incrementAndGet() == children) {
                        LockSupport.unpark(owner);
                        return;
                    }
                    while (!Thread.interrupted()) LockSupport.park();
                    cancelled.incrementAndGet();
                });
            }
            while (started.get() < children) LockSupport.park();
            for (var thread : threads) thread.interrupt();
            for (var thread : threads) thread.join();
            check(cancelled.get(), children - 1);
        }
        return nsPer(start, scopes * children);
    }
}
