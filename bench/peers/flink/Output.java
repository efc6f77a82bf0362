import java.io.ByteArrayOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.Serializable;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactoryBuilder;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonGenerator;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.StreamWriteFeature;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** Results become lines of JSON, chained to the last operator, and go to one file, a topic or nowhere. */
final class Output {
    // The MiniCluster shares this JVM, so the driver can read these when the job ends.
    static final AtomicLong ROWS = new AtomicLong();
    static final AtomicLong CHECKPOINTS = new AtomicLong();
    private static final AtomicLong CPU_AT_OPEN = new AtomicLong();
    private static final AtomicLong CPU_AT_CLOSE = new AtomicLong();

    private static final JsonFactory JSON = new JsonFactoryBuilder()
            .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER).rootValueSeparator((String) null).build();

    interface Fields<T> extends Serializable {
        void write(T value, JsonGenerator json) throws IOException;
    }

    /** What the JVM used while the job's last operator was open, which leaves out the cluster's start and stop. */
    static long takeCpuMillis() {
        return CPU_AT_CLOSE.getAndSet(0) - CPU_AT_OPEN.getAndSet(0);
    }

    private static long cpuMillis() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis();
    }

    static <T> DataStream<byte[]> json(DataStream<T> results, Fields<T> fields) {
        return results.map(new ToJson<>(fields), PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO);
    }

    static void attach(DataStream<byte[]> lines, Flags flags) throws IOException {
        String file = flags.text("output");
        if (Kafka.names(file)) {
            lines.sinkTo(Kafka.sink(file, !flags.is("delivery", "at-least-once")));
            return;
        }
        if (file != null) new FileOutputStream(file).close();
        lines.sinkTo(file == null ? new DiscardingSink<>() : new Append(file));
    }

    private static final class ToJson<T> extends RichMapFunction<T, byte[]> implements CheckpointListener {
        private final Fields<T> fields;
        private transient ByteArrayOutputStream line;
        private transient JsonGenerator json;
        private long rows;
        private long checkpoints;

        ToJson(Fields<T> fields) {
            this.fields = fields;
        }

        @Override
        public void open(OpenContext context) throws IOException {
            CPU_AT_OPEN.compareAndSet(0, cpuMillis());
            line = new ByteArrayOutputStream();
            json = JSON.createGenerator(line);
        }

        @Override
        public byte[] map(T value) throws IOException {
            line.reset();
            json.writeStartObject();
            fields.write(value, json);
            json.writeEndObject();
            json.writeRaw('\n');
            json.flush();
            rows++;
            return line.toByteArray();
        }

        @Override
        public void notifyCheckpointComplete(long id) {
            CHECKPOINTS.accumulateAndGet(++checkpoints, Math::max);
        }

        @Override
        public void close() {
            ROWS.addAndGet(rows);
            CPU_AT_CLOSE.accumulateAndGet(cpuMillis(), Math::max);
        }
    }

    /** Every subtask appends whole lines to the same file. Not exactly-once: it is there to check results. */
    private record Append(String file) implements Sink<byte[]> {
        @Override
        public SinkWriter<byte[]> createWriter(WriterInitContext context) throws IOException {
            var out = new FileOutputStream(file, true);
            var pending = new ByteArrayOutputStream();
            return new SinkWriter<>() {
                @Override
                public void write(byte[] line, Context context) throws IOException {
                    pending.write(line);
                    if (pending.size() > 1 << 16) flush(false);
                }

                @Override
                public void flush(boolean endOfInput) throws IOException {
                    pending.writeTo(out);
                    pending.reset();
                }

                @Override
                public void close() throws IOException {
                    out.close();
                }
            };
        }
    }
}
