import java.io.IOException;
import java.util.Arrays;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/** The limit is checked in the source's chain, so only alarms are shuffled by device. */
public class IotAlarms {
    public static class Reading {
        public long deviceId;
        public long timestamp;
        public int count;
        public String[] names = new String[2];
        public double[] values = new double[2];
    }

    public static class Alarm {
        public long deviceId;
        public long timestamp;
        public String name;
        public double value;
    }

    static DataStream<byte[]> build(StreamExecutionEnvironment env, Flags flags) {
        String[] limit = flags.text("above").split("=");
        var readings = Input.read(env, flags.text("input"),
                Input.json(Types.POJO(Reading.class), IotAlarms::parseReading), WatermarkStrategy.noWatermarks());
        var alarms = readings.flatMap(new Above(limit[0], Double.parseDouble(limit[1])));
        alarms.setParallelism(readings.getParallelism());
        return Output.json(alarms.keyBy(alarm -> alarm.deviceId, Types.LONG), (alarm, json) -> {
            json.writeNumberField("deviceId", alarm.deviceId);
            json.writeNumberField("timestamp", alarm.timestamp);
            json.writeStringField("alarmVar", alarm.name);
            json.writeNumberField("alarmValue", alarm.value);
        });
    }

    private record Above(String name, double limit) implements FlatMapFunction<Reading, Alarm> {
        @Override
        public void flatMap(Reading reading, Collector<Alarm> out) {
            for (int i = 0; i < reading.count; i++) {
                if (reading.values[i] > limit && reading.names[i].equals(name)) out.collect(alarm(reading, i));
            }
        }
    }

    private static Alarm alarm(Reading reading, int i) {
        var alarm = new Alarm();
        alarm.deviceId = reading.deviceId;
        alarm.timestamp = reading.timestamp;
        alarm.name = reading.names[i];
        alarm.value = reading.values[i];
        return alarm;
    }

    private static Reading parseReading(JsonParser json) throws IOException {
        var reading = new Reading();
        for (String field; (field = json.nextFieldName()) != null; ) {
            json.nextToken();
            switch (field) {
                case "deviceId" -> reading.deviceId = json.getLongValue();
                case "timestamp" -> reading.timestamp = json.getLongValue();
                case "data" -> parseData(json, reading);
                default -> json.skipChildren();
            }
        }
        return reading;
    }

    private static void parseData(JsonParser json, Reading reading) throws IOException {
        for (String name; (name = json.nextFieldName()) != null; json.skipChildren()) {
            if (!json.nextToken().isNumeric()) continue;
            if (reading.count == reading.names.length) {
                reading.names = Arrays.copyOf(reading.names, 2 * reading.count);
                reading.values = Arrays.copyOf(reading.values, 2 * reading.count);
            }
            reading.names[reading.count] = name;
            reading.values[reading.count++] = json.getDoubleValue();
        }
    }
}
