import java.io.IOException;
import java.util.Arrays;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonGenerator;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonToken;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Only the key is parsed before the shuffle. The line travels as bytes, and only kept copies are parsed in full. */
public class Dedup {
    public static class Line {
        public String key;
        public byte[] bytes;
    }

    private static final class Article {
        String title;
        String url;
        String uuid;
        Long ctime;
        Long utime;
    }

    static DataStream<byte[]> build(StreamExecutionEnvironment env, Flags flags) {
        var format = Input.lines(Types.POJO(Line.class), (bytes, from, to) -> keyed(Arrays.copyOfRange(bytes, from, to)));
        DataStream<Line> lines = Input.read(env, flags.text("input"), format, WatermarkStrategy.noWatermarks());
        return Output.json(lines.keyBy(line -> line.key, Types.STRING).filter(new FirstCopy()), Dedup::write);
    }

    private static final class FirstCopy extends RichFilterFunction<Line> {
        private transient ValueState<Boolean> seen;

        @Override
        public void open(OpenContext context) {
            seen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.BOOLEAN));
        }

        @Override
        public boolean filter(Line line) throws IOException {
            if (seen.value() != null) return false;
            seen.update(true);
            return true;
        }
    }

    private static Line keyed(byte[] bytes) throws IOException {
        var line = new Line();
        line.bytes = bytes;
        try (JsonParser json = Input.JSON.createParser(bytes)) {
            json.nextToken();
            for (String name; (name = json.nextFieldName()) != null; json.skipChildren()) {
                json.nextToken();
                if (name.equals("uuid")) {
                    line.key = json.getValueAsString();
                    break;
                }
            }
        }
        return line;
    }

    private static Article parse(byte[] bytes) throws IOException {
        var article = new Article();
        try (JsonParser json = Input.JSON.createParser(bytes)) {
            json.nextToken();
            for (String name; (name = json.nextFieldName()) != null; ) {
                if (json.nextToken() == JsonToken.VALUE_NULL) continue;
                switch (name) {
                    case "uuid" -> article.uuid = json.getText();
                    case "title" -> article.title = json.getText();
                    case "url" -> article.url = json.getText();
                    case "ctime" -> article.ctime = json.getLongValue();
                    case "utime" -> article.utime = json.getLongValue();
                    default -> json.skipChildren();
                }
            }
        }
        return article;
    }

    private static void write(Line line, JsonGenerator json) throws IOException {
        Article article = parse(line.bytes);
        json.writeObjectFieldStart("msg_header");
        json.writeStringField("uuid", article.uuid);
        json.writeObjectField("ctime", article.ctime);
        json.writeObjectField("utime", article.utime);
        json.writeNumberField("duplicate_filter", 0);
        json.writeNumberField("duplicate", 0);
        json.writeEndObject();
        json.writeObjectFieldStart("msg_body");
        json.writeStringField("title", article.title);
        json.writeArrayFieldStart("stocks");
        json.writeEndArray();
        json.writeStringField("url", article.url);
        json.writeArrayFieldStart("tags");
        json.writeEndArray();
        json.writeEndObject();
    }
}
