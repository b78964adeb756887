import java.io.FileOutputStream;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.FutureTask;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Two threads make, parse, count and store web logs, for as many seconds as the argument says. */
public class Mixed {
    static final Pattern REQUEST = Pattern.compile("(\\d+) /\\w+/(\\d+) (\\d+)");

    static String makeLog(Random random) {
        StringBuilder log = new StringBuilder();
        for (int i = 0; i < 2000; i++) {
            log.append(String.format("%d /items/%d %d%n", random.nextInt(5000),
                    random.nextInt(900), random.nextInt(1 << 20)));
        }
        return log.toString();
    }

    static List<String> rank(String log) {
        Map<String, Long> totals = new HashMap<>();
        for (Matcher fields = REQUEST.matcher(log); fields.find();) {
            totals.merge(fields.group(2), Long.parseLong(fields.group(3)), Long::sum);
        }
        return totals.entrySet().stream()
                .sorted(Map.Entry.<String, Long>comparingByValue().reversed())
                .map(Map.Entry::getKey).toList();
    }

    static Void work(int id, long end) throws IOException {
        Random random = new Random(id);
        try (FileOutputStream file = new FileOutputStream("top-" + id)) {
            while (System.nanoTime() - end < 0) {
                for (String item : rank(makeLog(random)).subList(0, 100)) {
                    file.write((item + "\n").getBytes());
                }
            }
        }
        return null;
    }

    public static void main(String[] arguments) throws Exception {
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        FutureTask<Void> other = new FutureTask<>(() -> work(1, end));
        new Thread(other).start();
        work(0, end);
        other.get();
    }
}
