import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.time.Duration;
import java.util.Arrays;
import org.apache.flink.api.common.eventtime.SerializableTimestampAssigner;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.connector.file.src.reader.StreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.StreamReadFeature;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.TimeUtils;

/**
 * FileSource formats that parse straight from bytes, on the source's fetcher thread. They are not
 * splittable, so a file is one split, read in order by one subtask, with a watermark of its own.
 */
final class Input {
    static final JsonFactory JSON = JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

    /** Called on an object's opening brace; returns on its closing one. */
    interface ObjectParser<T> extends Serializable {
        T parse(JsonParser json) throws IOException;
    }

    interface LineParser<T> extends Serializable {
        T parse(byte[] bytes, int from, int to) throws IOException;
    }

    static <T> DataStream<T> read(
            StreamExecutionEnvironment env, String files, StreamFormat<T> format, WatermarkStrategy<T> watermarks) {
        if (Kafka.names(files) && format instanceof Format<T> own) {
            return env.fromSource(Kafka.source(files, own.type, own.message), watermarks, "kafka");
        }
        Path[] paths = Arrays.stream(files.split(","))
                .map(file -> new Path(java.nio.file.Path.of(file).toUri())).toArray(Path[]::new);
        // A reader with no file would be idle, so the source has as many subtasks as there are files.
        return env.fromSource(FileSource.forRecordStreamFormat(format, paths).build(), watermarks, "files")
                .setParallelism(paths.length);
    }

    static <T> WatermarkStrategy<T> watermarks(Flags flags, SerializableTimestampAssigner<T> time) {
        Duration lag = TimeUtils.parseDuration(flags.text("out-of-orderness"));
        return WatermarkStrategy.<T>forBoundedOutOfOrderness(lag).withTimestampAssigner(time);
    }

    /** One Jackson parser for the whole file. */
    static <T> StreamFormat<T> json(TypeInformation<T> type, ObjectParser<T> parser) {
        LineParser<T> message = (bytes, from, to) -> {
            try (JsonParser json = JSON.createParser(bytes, from, to - from)) {
                json.nextToken();
                return parser.parse(json);
            }
        };
        return new Format<>(type, message, in -> {
            JsonParser json = JSON.createParser(in);
            return () -> json.nextToken() == null ? null : parser.parse(json);
        });
    }

    static <T> StreamFormat<T> lines(TypeInformation<T> type, LineParser<T> parser) {
        return new Format<>(type, parser, in -> new Lines<>(in, parser));
    }

    private interface Records<T> {
        T next() throws IOException;
    }

    private interface Opener<T> extends Serializable {
        Records<T> open(InputStream in) throws IOException;
    }

    private static final class Format<T> extends SimpleStreamFormat<T> {
        private final TypeInformation<T> type;
        private final LineParser<T> message;
        private final Opener<T> opener;

        Format(TypeInformation<T> type, LineParser<T> message, Opener<T> opener) {
            this.type = type;
            this.message = message;
            this.opener = opener;
        }

        @Override
        public Reader<T> createReader(Configuration conf, FSDataInputStream in) throws IOException {
            Records<T> records = opener.open(in);
            return new Reader<>() {
                @Override
                public T read() throws IOException {
                    return records.next();
                }

                @Override
                public void close() throws IOException {
                    in.close();
                }
            };
        }

        @Override
        public TypeInformation<T> getProducedType() {
            return type;
        }
    }

    private static final class Lines<T> implements Records<T> {
        private final InputStream in;
        private final LineParser<T> parser;
        private byte[] buffer = new byte[1 << 16];
        private int start;
        private int limit;

        Lines(InputStream in, LineParser<T> parser) {
            this.in = in;
            this.parser = parser;
        }

        @Override
        public T next() throws IOException {
            while (true) {
                byte[] bytes = buffer;
                int from = start, end = from, stop = limit;
                while (end < stop && bytes[end] != '\n') end++;
                if (end == stop) {
                    if (refill()) continue;
                    if (limit == 0) return null;
                    buffer[limit++] = '\n'; // the last line had none
                    continue;
                }
                start = end + 1;
                if (end > from && bytes[end - 1] == '\r') end--;
                if (end > from) return parser.parse(bytes, from, end);
            }
        }

        private boolean refill() throws IOException {
            System.arraycopy(buffer, start, buffer, 0, limit - start);
            limit -= start;
            start = 0;
            if (limit == buffer.length) buffer = Arrays.copyOf(buffer, 2 * limit);
            int count = in.read(buffer, limit, buffer.length - limit);
            if (count > 0) limit += count;
            return count > 0;
        }
    }
}
