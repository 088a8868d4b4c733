import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Watches the JVM's compiler threads, to tell when a workload is warm. */
final class Jit {
    static final long WINDOW_NS = 250_000_000, LIMIT_NS = 20_000_000_000L;
    /** The most processor time, in ticks of 10 ms, that idle compilers use in a window. */
    static final int IDLE_TICKS = 2;
    static final int IDLE_WINDOWS = 2, USER_TIME_FIELD = 11;

    private final List<File> compilers = new ArrayList<>();

    Jit() throws IOException {
        for (var task : new File("/proc/self/task").listFiles()) {
            var stat = new File(task, "stat");
            if (read(stat).contains("Compiler")) compilers.add(stat);
        }
        if (compilers.isEmpty()) throw new IllegalStateException("no compiler threads");
    }

    /** Repeats the task until the compilers have nothing left to do. */
    void warmUp(Peer.Task task) throws Exception {
        long start = System.nanoTime();
        for (int idle = 0; idle < IDLE_WINDOWS && System.nanoTime() - start < LIMIT_NS; ) {
            long before = ticks(), window = System.nanoTime();
            while (System.nanoTime() - window < WINDOW_NS) task.run();
            idle = ticks() - before <= IDLE_TICKS ? idle + 1 : 0;
        }
        System.out.println("warm after " + (System.nanoTime() - start) / 1_000_000 + " ms");
    }

    private long ticks() throws IOException {
        long sum = 0;
        for (var compiler : compilers) {
            String stat = read(compiler);
            sum += Long.parseLong(stat.substring(stat.lastIndexOf(')') + 2).split(" ")[USER_TIME_FIELD]);
        }
        return sum;
    }

    private static String read(File file) throws IOException {
        try (var in = new FileInputStream(file)) {
            return new String(in.readAllBytes());
        }
    }
}
