import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/**
 * Sliding counts as they suit RocksDB, where a value is rewritten whole but a list is appended to without being read.
 * A bucket of items lists its views by pane, and its panes' counts by window.
 */
final class Lists {
    static DataStream<HotItems.Count> best(DataStream<Long> views, Duration size, Duration slide, int top) {
        WindowFunction<Long, Tuple2<Integer, long[]>, Integer, TimeWindow> count = (bucket, pane, items, out) -> {
            var counts = new Panes.Counts();
            items.forEach(item -> counts.add(item, 1));
            out.collect(Tuple2.of(bucket, pairs(counts)));
        };
        WindowFunction<Tuple2<Integer, long[]>, HotItems.Count, Integer, TimeWindow> rank = (bucket, window, panes, out) -> {
            var counts = new Panes.Counts();
            for (var pane : panes) {
                for (int i = 0; i < pane.f1.length; i += 2) counts.add(pane.f1[i], pane.f1[i + 1]);
            }
            List<HotItems.Count> best = new ArrayList<>();
            long[] pairs = pairs(counts);
            for (int i = 0; i < pairs.length; i += 2) HotItems.offer(best, top, pairs[i], pairs[i + 1], window.getEnd());
            best.forEach(out::collect);
        };
        return views.keyBy(Panes::bucket, Types.INT)
                .window(TumblingEventTimeWindows.of(slide))
                .apply(count, Types.TUPLE(Types.INT, Types.PRIMITIVE_ARRAY(Types.LONG)))
                .keyBy(pane -> pane.f0, Types.INT)
                .window(SlidingEventTimeWindows.of(size, slide))
                .apply(rank, Types.POJO(HotItems.Count.class));
    }

    /** Items and their counts in turn, without the free slots. */
    private static long[] pairs(Panes.Counts counts) {
        long[] pairs = new long[2 * counts.size];
        for (int from = 0, to = 0; from < counts.slots.length; from += 2) {
            if (counts.slots[from + 1] != 0) {
                pairs[to++] = counts.slots[from];
                pairs[to++] = counts.slots[from + 1];
            }
        }
        return pairs;
    }
}
