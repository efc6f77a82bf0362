import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** By hand-made {@link Panes}; with `--windows built-in` by Flink's own sliding windows; or by {@link Lists}. */
public class HotItems {
    private static final Duration SIZE = Duration.ofMinutes(1);
    private static final Duration SLIDE = Duration.ofSeconds(3);
    private static final int TOP = 5;

    public static class Count {
        public long item;
        public long count;
        public long end;

        static Count of(long item, long count, long end) {
            var result = new Count();
            result.item = item;
            result.count = count;
            result.end = end;
            return result;
        }
    }

    public static class Action {
        public long item;
        public long time;
        public boolean view;
    }

    static DataStream<byte[]> build(StreamExecutionEnvironment env, Flags flags) {
        DataStream<Long> views = views(env, flags);
        DataStream<Count> counts = flags.is("windows", "built-in")
                ? builtInWindows(views)
                : flags.is("windows", "lists")
                ? Lists.best(views, SIZE, SLIDE, TOP)
                : views.keyBy(Panes::bucket, Types.INT).process(new Panes(SIZE.toMillis(), SLIDE.toMillis(), TOP));
        DataStream<Count> best = counts.keyBy(count -> count.end, Types.LONG).process(new KeepBest());
        return Output.json(best, (row, json) -> {
            json.writeNumberField("itemId", row.item);
            json.writeNumberField("aggCount", row.count);
            json.writeNumberField("reportTime", row.end);
        });
    }

    /** The item of each view; the time travels as the record's timestamp. */
    private static DataStream<Long> views(StreamExecutionEnvironment env, Flags flags) {
        var actions = Input.read(env, flags.text("input"), Input.json(Types.POJO(Action.class), HotItems::parse),
                Input.watermarks(flags, (action, previous) -> action.time));
        return actions.flatMap((Action action, Collector<Long> out) -> {
            if (action.view) out.collect(action.item);
        }, Types.LONG).setParallelism(actions.getParallelism());
    }

    private static DataStream<Count> builtInWindows(DataStream<Long> views) {
        WindowFunction<Long, Count, Long, TimeWindow> label =
                (item, window, count, out) -> out.collect(Count.of(item, count.iterator().next(), window.getEnd()));
        return views.keyBy(item -> item, Types.LONG)
                .window(SlidingEventTimeWindows.of(SIZE, SLIDE))
                .aggregate(new Tally(), label, Types.LONG, Types.POJO(Count.class));
    }

    private static Action parse(JsonParser json) throws IOException {
        var action = new Action();
        for (String name; (name = json.nextFieldName()) != null; ) {
            json.nextToken();
            switch (name) {
                case "itemId" -> action.item = json.getLongValue();
                case "eventTimeAction" -> action.time = json.getLongValue();
                case "behavior" -> {
                    char[] text = json.getTextCharacters();
                    int at = json.getTextOffset();
                    action.view = json.getTextLength() == 2 && text[at] == 'p' && text[at + 1] == 'v';
                }
                default -> json.skipChildren();
            }
        }
        return action;
    }

    /** Puts an item in its place in a ranked list of at most `top`. */
    static void offer(List<Count> best, int top, long item, long count, long end) {
        int at = best.size();
        while (at > 0 && (count > best.get(at - 1).count || (count == best.get(at - 1).count && item < best.get(at - 1).item))) at--;
        if (at == top) return;
        if (best.size() == top) best.remove(top - 1);
        best.add(at, Count.of(item, count, end));
    }

    static final class Tally implements AggregateFunction<Long, Long, Long> {
        @Override
        public Long createAccumulator() {
            return 0L;
        }

        @Override
        public Long add(Long item, Long count) {
            return count + 1;
        }

        @Override
        public Long getResult(Long count) {
            return count;
        }

        @Override
        public Long merge(Long a, Long b) {
            return a + b;
        }
    }

    /** Holds only the best so far of each window. */
    private static final class KeepBest extends KeyedProcessFunction<Long, Count, Count> {
        private transient ValueState<List<Count>> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("best", Types.LIST(Types.POJO(Count.class))));
        }

        @Override
        public void processElement(Count count, Context context, Collector<Count> out) throws IOException {
            List<Count> best = state.value();
            if (best == null) {
                best = new ArrayList<>();
                context.timerService().registerEventTimeTimer(count.end - 1);
            }
            offer(best, TOP, count.item, count.count, count.end);
            state.update(best);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Count> out) throws IOException {
            state.value().forEach(out::collect);
            state.clear();
        }
    }
}
