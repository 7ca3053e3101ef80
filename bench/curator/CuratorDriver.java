import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;

/**
 * Times Curator's InterProcessMutex, with a thread for each caller. Reads one round a line, as
 * "idPrefix callers keys hold duration", and answers each with one line of JSON.
 */
public class CuratorDriver {
  private static final int ZIPF_KEYS = 10_000;
  private static final ExecutorService THREADS = Executors.newCachedThreadPool();
  private static final OperatingSystemMXBean SYSTEM =
      ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);

  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(3, 100));
        Scanner input = new Scanner(System.in)) {
      client.start();
      client.blockUntilConnected();
      while (input.hasNext()) {
        String path = "/curator/order:" + input.next();
        System.out.println(
            round(client, path, input.nextInt(), input.next(), input.nextLong(), input.nextLong()));
      }
    } finally {
      THREADS.shutdownNow();
    }
  }

  private static String round(
      CuratorFramework client, String path, int callers, String keys, long hold, long duration)
      throws Exception {
    LongUnaryOperator pickKey = keyPicker(keys);
    boolean contended = keys.equals("one") || keys.equals("zipf");
    Queue<Double> waits = new ConcurrentLinkedQueue<>();
    Queue<String> holds = new ConcurrentLinkedQueue<>();
    AtomicLong cyclesInTime = new AtomicLong();
    long cpuBefore = SYSTEM.getProcessCpuTime();
    double start = now();
    double end = start + duration;

    List<Callable<Void>> loops = new ArrayList<>();
    for (int i = 0; i < callers; i++) {
      long caller = i;
      loops.add(
          () -> {
            for (double called = now(); called < end; called = now()) {
              long key = pickKey.applyAsLong(caller);
              InterProcessMutex lock = new InterProcessMutex(client, path + key);
              lock.acquire();
              double from = now();
              waits.add(from - called);
              if (hold > 0) Thread.sleep(hold);
              if (contended) holds.add("{\"key\":" + key + ",\"from\":" + from + ",\"to\":" + now() + "}");
              lock.release();
              if (now() <= end) cyclesInTime.incrementAndGet();
            }
            return null;
          });
    }

    for (Future<Void> loop : THREADS.invokeAll(loops)) loop.get();
    double perMs = contended ? cyclesInTime.doubleValue() / duration : waits.size() / (now() - start);
    double cpuTime = (SYSTEM.getProcessCpuTime() - cpuBefore) / 1e6;
    return String.format(
        "{\"throughput\":%s,\"cpuTime\":%s,\"waits\":%s,\"holds\":%s}",
        perMs * 1000, cpuTime, waits, holds);
  }

  /** Numbers the key of a caller's next cycle, as worker/keys.ts does. */
  private static LongUnaryOperator keyPicker(String keys) {
    AtomicLong next = new AtomicLong();
    if (keys.equals("fresh")) return caller -> next.getAndIncrement();
    if (keys.equals("own")) return caller -> caller;
    if (keys.equals("one")) return caller -> 0;
    double[] cumulative = new double[ZIPF_KEYS];
    Arrays.setAll(cumulative, n -> 1.0 / (n + 1));
    Arrays.parallelPrefix(cumulative, Double::sum);
    Random random = new Random(0);
    return caller -> ~Arrays.binarySearch(cumulative, random.nextDouble() * cumulative[ZIPF_KEYS - 1]);
  }

  private static double now() {
    return System.nanoTime() / 1e6;
  }
}
