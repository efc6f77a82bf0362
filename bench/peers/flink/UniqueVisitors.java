import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.HashSet;
import java.util.Set;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.typeutils.SetTypeInfo;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Users are spread over buckets by hash; each bucket keeps a set per window, and the sizes are summed. */
public class UniqueVisitors {
    private static final Duration SIZE = Duration.ofSeconds(5);
    private static final int BUCKETS = 64;
    private static final TypeInformation<Tuple2<Long, Long>> END_AND_COUNT = Types.TUPLE(Types.LONG, Types.LONG);

    public static class Action {
        public String viewer; // null unless the behavior is pv
        public long time;
    }

    static DataStream<byte[]> build(StreamExecutionEnvironment env, Flags flags) {
        return Output.json(counts(env, flags), (row, json) -> {
            json.writeNumberField("windowStart", row.f0 - SIZE.toMillis());
            json.writeNumberField("windowEnd", row.f0);
            json.writeNumberField("visitors", row.f1);
        });
    }

    private static DataStream<String> viewers(StreamExecutionEnvironment env, Flags flags) {
        var actions = Input.read(env, flags.text("input"), Input.lines(Types.POJO(Action.class), UniqueVisitors::parse),
                Input.watermarks(flags, (action, previous) -> action.time));
        return actions.flatMap((Action action, Collector<String> out) -> {
            if (action.viewer != null) out.collect(action.viewer);
        }, Types.STRING).setParallelism(actions.getParallelism());
    }

    private static DataStream<Tuple2<Long, Long>> counts(StreamExecutionEnvironment env, Flags flags) {
        WindowFunction<Long, Tuple2<Long, Long>, Integer, TimeWindow> label =
                (bucket, window, count, out) -> out.collect(Tuple2.of(window.getEnd(), count.iterator().next()));
        // On RocksDB a set would be rewritten for each record, but a list is only appended to.
        WindowFunction<String, Tuple2<Long, Long>, Integer, TimeWindow> count = (bucket, window, users, out) -> {
            var distinct = new HashSet<String>(1024);
            users.forEach(distinct::add);
            out.collect(Tuple2.of(window.getEnd(), (long) distinct.size()));
        };
        // The bucket takes the hash's high bits, leaving the low ones to the HashSet.
        var windows = viewers(env, flags).keyBy(user -> (user.hashCode() * 0x9E3779B9 >>> 16) % BUCKETS, Types.INT)
                .window(TumblingEventTimeWindows.of(SIZE));
        var parts = flags.is("windows", "lists")
                ? windows.apply(count, END_AND_COUNT)
                : windows.aggregate(new Distinct(), label, new SetTypeInfo<>(Types.STRING), END_AND_COUNT);
        return parts.keyBy(part -> part.f0, Types.LONG)
                .window(TumblingEventTimeWindows.of(Duration.ofMillis(1))) // parts carry the time end - 1
                .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1));
    }

    private static final class Distinct implements AggregateFunction<String, Set<String>, Long> {
        @Override
        public Set<String> createAccumulator() {
            return new HashSet<>(1024);
        }

        @Override
        public Set<String> add(String user, Set<String> users) {
            users.add(user);
            return users;
        }

        @Override
        public Long getResult(Set<String> users) {
            return (long) users.size();
        }

        @Override
        public Set<String> merge(Set<String> a, Set<String> b) {
            a.addAll(b);
            return a;
        }
    }

    private static Action parse(byte[] line, int from, int to) {
        int userEnd = fieldEnd(line, from, to);
        int behavior = fieldEnd(line, fieldEnd(line, userEnd + 1, to) + 1, to) + 1;
        int behaviorEnd = fieldEnd(line, behavior, to);
        var action = new Action();
        boolean view = line[behavior] == '"'
                ? text(line, behavior, behaviorEnd).equals("pv")
                : behaviorEnd - behavior == 2 && line[behavior] == 'p' && line[behavior + 1] == 'v';
        if (view) action.viewer = text(line, from, userEnd);
        action.time = 1000 * number(line, behaviorEnd + 1, to);
        return action;
    }

    private static int fieldEnd(byte[] line, int at, int to) {
        for (boolean quoted = false; at < to && (quoted || line[at] != ','); at++) quoted ^= line[at] == '"';
        return at;
    }

    private static String text(byte[] line, int from, int to) {
        return line[from] == '"'
                ? new String(line, from + 1, to - from - 2, UTF_8).replace("\"\"", "\"")
                : new String(line, from, to - from, UTF_8);
    }

    private static long number(byte[] line, int from, int to) {
        long value = 0;
        for (int at = from; at < to; at++) {
            if (line[at] < '0' || line[at] > '9') return Long.parseLong(text(line, from, to));
            value = 10 * value + line[at] - '0';
        }
        return value;
    }
}
