import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;

/**
 * Times Curator's InterProcessMutex, with a thread for each caller. Reads one round a line, as
 * "namespace callers fresh|own milliseconds", and answers each with one line of JSON.
 */
public class CuratorDriver {
  private static final ExecutorService THREADS = Executors.newCachedThreadPool();
  private static final OperatingSystemMXBean SYSTEM =
      ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);

  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(3, 100));
        Scanner input = new Scanner(System.in)) {
      client.start();
      client.blockUntilConnected();
      while (input.hasNext()) {
        String path = "/curator/order:" + input.next() + "-";
        System.out.println(
            round(client, path, input.nextInt(), input.next().equals("fresh"), input.nextLong()));
      }
    } finally {
      THREADS.shutdownNow();
    }
  }

  private static String round(
      CuratorFramework client, String path, int callers, boolean freshKeys, long duration)
      throws Exception {
    AtomicLong keysUsed = new AtomicLong();
    long cpuBefore = SYSTEM.getProcessCpuTime();
    long start = System.nanoTime();
    long end = start + duration * 1_000_000;

    List<Callable<List<Double>>> loops = new ArrayList<>();
    for (int i = 0; i < callers; i++) {
      long ownKey = i;
      loops.add(
          () -> {
            List<Double> waits = new ArrayList<>();
            for (long called = System.nanoTime(); called < end; called = System.nanoTime()) {
              long key = freshKeys ? keysUsed.getAndIncrement() : ownKey;
              InterProcessMutex lock = new InterProcessMutex(client, path + key);
              lock.acquire();
              waits.add((System.nanoTime() - called) / 1e6);
              lock.release();
            }
            return waits;
          });
    }

    List<Double> waits = new ArrayList<>();
    for (Future<List<Double>> loop : THREADS.invokeAll(loops)) waits.addAll(loop.get());
    double throughput = waits.size() / ((System.nanoTime() - start) / 1e9);
    double cpuTime = (SYSTEM.getProcessCpuTime() - cpuBefore) / 1e6;
    return String.format(
        "{\"throughput\":%s,\"cpuTime\":%s,\"waits\":%s}", throughput, cpuTime, waits);
  }
}
