import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** One job's command line: JOB [--NAME VALUE]... A name with a dot in it is one of Flink's own options. */
final class Flags {
    final String job;
    private final Map<String, String> values = new HashMap<>();

    Flags(List<String> words) {
        job = words.get(0);
        for (int i = 1; i < words.size(); i += 2) values.put(words.get(i).substring(2), words.get(i + 1));
    }

    /** Null if the flag was not given. */
    String text(String name) {
        return values.get(name);
    }

    boolean is(String name, String value) {
        return value.equals(text(name));
    }

    Map<String, String> flinkOptions() {
        var options = new HashMap<>(values);
        options.keySet().removeIf(name -> !name.contains("."));
        return options;
    }
}
