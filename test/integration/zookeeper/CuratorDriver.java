import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryNTimes;

/** Takes Curator's locks on command: "verb kind path [arguments]" in, one line out. */
public class CuratorDriver {
  private static final Map<String, InterProcessMutex> locks = new HashMap<>();

  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(3, 50))) {
      client.start();
      client.blockUntilConnected();
      System.out.println("ready");
      var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String line; (line = commands.readLine()) != null; ) {
        String[] words = line.split(" ");
        var lock = locks.computeIfAbsent(words[1] + words[2], name -> lock(client, words[1], words[2]));
        System.out.println(run(lock, words));
      }
    }
  }

  private static InterProcessMutex lock(CuratorFramework client, String kind, String path) {
    if (kind.equals("mutex")) return new InterProcessMutex(client, path);
    var pair = new InterProcessReadWriteLock(client, path);
    return kind.equals("read") ? pair.readLock() : pair.writeLock();
  }

  private static boolean run(InterProcessMutex lock, String[] words) throws Exception {
    switch (words[0]) {
      case "acquire":
        return lock.acquire(Long.parseLong(words[3]), TimeUnit.MILLISECONDS);
      case "release":
        lock.release();
        return true;
      case "count":
        count(lock, Path.of(words[3]), Integer.parseInt(words[4]));
        return true;
      default:
        throw new IllegalArgumentException(words[0]);
    }
  }

  /** Increments that are lost unless the lock keeps everyone else out. */
  private static void count(InterProcessMutex lock, Path counter, int times) throws Exception {
    for (int round = 0; round < times; round++) {
      lock.acquire();
      int value = Integer.parseInt(Files.readString(counter));
      Thread.sleep(1);
      Files.writeString(counter, String.valueOf(value + 1));
      lock.release();
    }
  }
}
