import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.TimerService;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/**
 * Flink hands a CoProcessFunction its two inputs in arrival order, so event-time order is the job's own
 * work: each hobby keeps its undecided records sorted, and one timer for when the oldest can be decided.
 */
public class Matchmaking {
    private static final long TIMEOUT_MILLIS = 5000;
    /** (hobby, left, right) */
    static final TypeInformation<Tuple3<String, String, String>> PAIR = Types.TUPLE(Types.STRING, Types.STRING, Types.STRING);

    public static class Waiter {
        public String name;
        public long time;
        public boolean right;
    }

    static DataStream<byte[]> build(StreamExecutionEnvironment env, Flags flags) {
        return pairs(side(env, flags, "left").connect(side(env, flags, "right")).process(new Pair(), PAIR));
    }

    static DataStream<byte[]> pairs(DataStream<Tuple3<String, String, String>> results) {
        return Output.json(results, (row, json) -> {
            json.writeStringField("hobby", row.f0);
            json.writeStringField("left", row.f1);
            json.writeStringField("right", row.f2);
        });
    }

    /** (hobby, name); the time travels as the record's timestamp. */
    static KeyedStream<Tuple2<String, String>, String> side(StreamExecutionEnvironment env, Flags flags, String flag) {
        TypeInformation<Tuple3<String, String, Long>> parsed = Types.TUPLE(Types.STRING, Types.STRING, Types.LONG);
        TypeInformation<Tuple2<String, String>> slim = Types.TUPLE(Types.STRING, Types.STRING);
        var people = Input.read(env, flags.text(flag), Input.json(parsed, Matchmaking::parse),
                Input.watermarks(flags, (person, previous) -> person.f2));
        var names = people.map(person -> Tuple2.of(person.f0, person.f1), slim).setParallelism(people.getParallelism());
        return names.keyBy(person -> person.f0, Types.STRING);
    }

    private static Tuple3<String, String, Long> parse(JsonParser json) throws IOException {
        var person = new Tuple3<String, String, Long>();
        for (String name; (name = json.nextFieldName()) != null; ) {
            json.nextToken();
            switch (name) {
                case "hobby" -> person.f0 = json.getText();
                case "name" -> person.f1 = json.getText();
                case "time" -> person.f2 = json.getLongValue();
                default -> json.skipChildren();
            }
        }
        return person;
    }

    private static final class Pair extends KeyedCoProcessFunction<
            String, Tuple2<String, String>, Tuple2<String, String>, Tuple3<String, String, String>> {
        private transient ValueState<List<Waiter>> undecided;

        @Override
        public void open(OpenContext context) {
            undecided = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("undecided", Types.LIST(Types.POJO(Waiter.class))));
        }

        @Override
        public void processElement1(Tuple2<String, String> person, Context context,
                Collector<Tuple3<String, String, String>> out) throws IOException {
            add(person.f1, context.timestamp(), false, context.timerService());
        }

        @Override
        public void processElement2(Tuple2<String, String> person, Context context,
                Collector<Tuple3<String, String, String>> out) throws IOException {
            add(person.f1, context.timestamp(), true, context.timerService());
        }

        private void add(String name, long time, boolean right, TimerService timers) throws IOException {
            var waiter = new Waiter();
            waiter.name = name;
            waiter.time = time;
            waiter.right = right;
            List<Waiter> queue = undecided.value();
            boolean first = queue == null;
            if (first) queue = new ArrayList<>(4);
            long before = first ? 0 : due(queue, partner(queue));
            int at = queue.size();
            while (at > 0 && goesAfter(queue.get(at - 1), waiter)) at--;
            queue.add(at, waiter);
            undecided.update(queue);
            long after = due(queue, partner(queue));
            if (first || after != before) {
                if (!first) timers.deleteEventTimeTimer(before);
                timers.registerEventTimeTimer(after);
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Tuple3<String, String, String>> out)
                throws IOException {
            List<Waiter> queue = undecided.value();
            while (!queue.isEmpty()) {
                int partner = partner(queue);
                long due = due(queue, partner);
                if (due > context.timerService().currentWatermark()) {
                    context.timerService().registerEventTimeTimer(due);
                    undecided.update(queue);
                    return;
                }
                String other = partner < 0 ? null : queue.remove(partner).name;
                Waiter oldest = queue.remove(0);
                String hobby = context.getCurrentKey();
                out.collect(oldest.right ? Tuple3.of(hobby, other, oldest.name) : Tuple3.of(hobby, oldest.name, other));
            }
            undecided.clear();
        }

        private static boolean goesAfter(Waiter old, Waiter fresh) {
            return old.time > fresh.time || (old.time == fresh.time && old.right && !fresh.right);
        }

        /** The first record of the other side within the oldest record's patience, or -1. */
        private int partner(List<Waiter> queue) {
            Waiter oldest = queue.get(0);
            for (int i = 1; i < queue.size() && queue.get(i).time <= oldest.time + TIMEOUT_MILLIS; i++) {
                if (queue.get(i).right != oldest.right) return i;
            }
            return -1;
        }

        private long due(List<Waiter> queue, int partner) {
            return partner < 0 ? queue.get(0).time + TIMEOUT_MILLIS : queue.get(partner).time;
        }
    }
}
