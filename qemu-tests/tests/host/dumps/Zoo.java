import java.util.concurrent.Executors;
import java.util.concurrent.StructuredTaskScope;
import java.util.concurrent.locks.ReentrantLock;

/** Has jcmd dump this JVM to the file that is its argument, with a virtual thread in each state and container. */
public class Zoo {
    static volatile boolean isSpinning;

    public static void main(String[] args) throws Exception {
        var gate = new ReentrantLock();
        gate.lock();
        Executors.newVirtualThreadPerTaskExecutor().submit(gate::lock);
        while (!gate.hasQueuedThreads()) Thread.sleep(1);
        StructuredTaskScope.open().fork(gate::lock);
        Thread.startVirtualThread(() -> {
            while (true) isSpinning = true;
        });
        while (!isSpinning) Thread.sleep(1);

        var jcmd = System.getProperty("java.home") + "/bin/jcmd";
        var self = Long.toString(ProcessHandle.current().pid());
        var dump = new ProcessBuilder(jcmd, self, "Thread.dump_to_file", "-format=json", args[0]).inheritIO();
        Runtime.getRuntime().halt(dump.start().waitFor());
    }
}
