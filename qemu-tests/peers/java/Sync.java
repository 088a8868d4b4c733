import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.StampedLock;

/** Channels and locks. */
final class Sync extends Peer {
    static final int QUEUE_CAPACITY = 128, OPS_PER_WRITE = 100, PERMITS = 10, PATIENCE_MS = 100;

    /** Returns ns per hop. The caller is one of the n members; lap 0 is untimed. */
    static double ring(int n, int laps) throws Exception {
        var members = new Thread[n - 1];
        var first = new ArrayBlockingQueue<Integer>(1);
        var last = first;
        for (int i = 0; i < members.length; i++) {
            var in = last;
            var out = new ArrayBlockingQueue<Integer>(1);
            members[i] = spawn(() -> {
                for (int lap = 0; lap <= laps; lap++) out.put(in.take() + 1);
            });
            last = out;
        }
        first.put(0);
        last.take();
        int token = 0;
        long start = System.nanoTime();
        for (int lap = 0; lap < laps; lap++) {
            first.put(token + 1);
            token = last.take();
        }
        double result = nsPer(start, n * laps);
        for (var member : members) member.join();
        check(token, n * laps);
        return result;
    }

    static double mutex(int threads, int each) throws Exception {
        var lock = new ReentrantLock();
        var count = new long[1];
        long start = System.nanoTime();
        forkJoin(threads, _ -> {
            for (int i = 0; i < each; i++) {
                lock.lock();
                try {
                    count[0]++;
                } finally {
                    lock.unlock();
                }
            }
            return 0;
        });
        check(count[0], threads * each);
        return nsPer(start, threads * each);
    }

    static double monitor(int threads, int each) throws Exception {
        var count = new long[1];
        long start = System.nanoTime();
        forkJoin(threads, _ -> {
            for (int i = 0; i < each; i++) {
                synchronized (count) {
                    count[0]++;
                }
            }
            return 0;
        });
        check(count[0], threads * each);
        return nsPer(start, threads * each);
    }

    static double mpmc(int pairs, int each) throws Exception {
        var queue = new ArrayBlockingQueue<Integer>(QUEUE_CAPACITY);
        long start = System.nanoTime();
        check(forkJoin(2 * pairs, i -> {
            long sum = 0;
            for (int n = 0; n < each; n++) {
                if (i % 2 == 0) queue.put(n);
                else sum += queue.take();
            }
            return sum;
        }), pairs * sumBelow(each));
        return nsPer(start, pairs * each);
    }

    /** A StampedLock does not count each reader's holds, as a ReentrantReadWriteLock must. */
    static double rwlock(int threads, int each) throws Exception {
        var lock = new StampedLock();
        var counts = new long[2];
        long start = System.nanoTime();
        forkJoin(threads, _ -> {
            for (int round = 0; round < each / OPS_PER_WRITE; round++) {
                long stamp = lock.writeLock();
                counts[0]++;
                counts[1]++;
                lock.unlockWrite(stamp);
                for (int i = 1; i < OPS_PER_WRITE; i++) {
                    stamp = lock.readLock();
                    check(counts[0], counts[1]);
                    lock.unlockRead(stamp);
                }
            }
            return 0;
        });
        check(counts[0], threads * each / OPS_PER_WRITE);
        return nsPer(start, threads * each);
    }

    static double semaphore(int threads, int each) throws Exception {
        var permits = new Semaphore(PERMITS);
        var inside = new AtomicInteger();
        long start = System.nanoTime();
        forkJoin(threads, _ -> {
            for (int i = 0; i < each; i++) {
                permits.acquire();
                if (inside.incrementAndGet() > PERMITS) throw new AssertionError("too many holders");
                Thread.yield();
                inside.decrementAndGet();
                permits.release();
            }
            return 0;
        });
        return nsPer(start, threads * each);
    }

    static double timeouts(int clients, int each) throws Exception {
        long start = System.nanoTime();
        check(forkJoin(clients, _ -> {
            ArrayBlockingQueue<Integer> requests = new ArrayBlockingQueue<>(1), replies = new ArrayBlockingQueue<>(1);
            var server = spawn(() -> {
                for (int n = 0; n < each; n++) replies.put(requests.take());
            });
            long sum = 0;
            for (int n = 0; n < each; n++) {
                requests.put(n);
                Integer reply = null;
                while (reply == null) reply = replies.poll(PATIENCE_MS, TimeUnit.MILLISECONDS);
                sum += reply;
            }
            server.join();
            return sum;
        }), clients * sumBelow(each));
        return nsPer(start, clients * each);
    }
}
