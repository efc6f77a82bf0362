import java.io.IOException;
import java.time.Duration;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The jobs of `operators/src/jobs.rs`, on Flink's own sessions, interval join and timers. */
final class Operators {
    private static final long MINUTE = 60_000;
    /** (id, start, actions) */
    private static final TypeInformation<Tuple3<Long, Long, Long>> TALLY = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG);

    static DataStream<byte[]> sessions(StreamExecutionEnvironment env, Flags flags) {
        WindowFunction<Long, Tuple3<Long, Long, Long>, Long, TimeWindow> label =
                (user, window, count, out) -> out.collect(Tuple3.of(user, window.getStart(), count.iterator().next()));
        return tallies(ids(env, flags, "userId").window(EventTimeSessionWindows.withGap(Duration.ofSeconds(30)))
                .aggregate(new HotItems.Tally(), label, Types.LONG, TALLY));
    }

    static DataStream<byte[]> timers(StreamExecutionEnvironment env, Flags flags) {
        return tallies(ids(env, flags, "itemId").process(new ByTheMinute(), TALLY));
    }

    static DataStream<byte[]> intervalJoin(StreamExecutionEnvironment env, Flags flags) {
        return Matchmaking.pairs(Matchmaking.side(env, flags, "left").intervalJoin(Matchmaking.side(env, flags, "right"))
                .between(Duration.ofSeconds(-5), Duration.ofSeconds(5)).process(new Pair(), Matchmaking.PAIR));
    }

    /** One field of each action; the time travels as the record's timestamp. */
    private static KeyedStream<Long, Long> ids(StreamExecutionEnvironment env, Flags flags, String field) {
        TypeInformation<Tuple2<Long, Long>> parsed = Types.TUPLE(Types.LONG, Types.LONG);
        var actions = Input.read(env, flags.text("input"), Input.json(parsed, json -> parse(json, field)),
                Input.watermarks(flags, (action, previous) -> action.f1));
        var ids = actions.map(action -> action.f0, Types.LONG).setParallelism(actions.getParallelism());
        return ids.keyBy(id -> id, Types.LONG);
    }

    private static Tuple2<Long, Long> parse(JsonParser json, String field) throws IOException {
        var action = new Tuple2<Long, Long>();
        for (String name; (name = json.nextFieldName()) != null; ) {
            json.nextToken();
            if (name.equals(field)) action.f0 = json.getLongValue();
            else if (name.equals("eventTimeAction")) action.f1 = json.getLongValue();
            else json.skipChildren();
        }
        return action;
    }

    private static DataStream<byte[]> tallies(DataStream<Tuple3<Long, Long, Long>> tallies) {
        return Output.json(tallies, (row, json) -> {
            json.writeNumberField("id", row.f0);
            json.writeNumberField("start", row.f1);
            json.writeNumberField("actions", row.f2);
        });
    }

    private static final class ByTheMinute extends KeyedProcessFunction<Long, Long, Tuple3<Long, Long, Long>> {
        /** Counts, by the last millisecond of their minute. */
        private transient MapState<Long, Long> open;

        @Override
        public void open(OpenContext context) {
            open = getRuntimeContext().getMapState(new MapStateDescriptor<>("open", Types.LONG, Types.LONG));
        }

        @Override
        public void processElement(Long id, Context context, Collector<Tuple3<Long, Long, Long>> out) throws Exception {
            long last = (context.timestamp() / MINUTE + 1) * MINUTE - 1;
            Long actions = open.get(last);
            if (actions == null) context.timerService().registerEventTimeTimer(last);
            open.put(last, actions == null ? 1 : actions + 1);
        }

        @Override
        public void onTimer(long last, OnTimerContext context, Collector<Tuple3<Long, Long, Long>> out) throws Exception {
            out.collect(Tuple3.of(context.getCurrentKey(), last + 1 - MINUTE, open.get(last)));
            open.remove(last);
        }
    }

    private static final class Pair extends ProcessJoinFunction<
            Tuple2<String, String>, Tuple2<String, String>, Tuple3<String, String, String>> {
        @Override
        public void processElement(Tuple2<String, String> left, Tuple2<String, String> right, Context context,
                Collector<Tuple3<String, String, String>> out) {
            out.collect(Tuple3.of(left.f0, left.f1, right.f1));
        }
    }
}
