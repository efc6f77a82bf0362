import java.nio.file.Path;
import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Runs jobs one after another in one JVM, each in a MiniCluster on loopback, and prints a line of JSON for each.
 * An argument is one job's command line, with a line break between its words.
 */
public class Main {
    public static void main(String[] jobs) throws Exception {
        for (String job : jobs) run(new Flags(List.of(job.split("\n"))));
    }

    private static void run(Flags flags) throws Exception {
        int parallelism = Integer.parseInt(flags.text("parallelism"));
        var env = StreamExecutionEnvironment.createLocalEnvironment(parallelism, configure(flags));
        DataStream<byte[]> results = switch (flags.job) {
            case "dedup" -> Dedup.build(env, flags);
            case "hot_items" -> HotItems.build(env, flags);
            case "unique_visitors" -> UniqueVisitors.build(env, flags);
            case "matchmaking" -> Matchmaking.build(env, flags);
            case "iot_alarms" -> IotAlarms.build(env, flags);
            case "sessions" -> Operators.sessions(env, flags);
            case "interval_join" -> Operators.intervalJoin(env, flags);
            case "timers" -> Operators.timers(env, flags);
            default -> throw new IllegalArgumentException("no job " + flags.job);
        };
        Output.attach(results, flags);
        long millis = env.execute(flags.job).getNetRuntime();
        System.out.printf("{\"seconds\": %s, \"cpu_seconds\": %s, \"rows\": %s, \"checkpoints\": %s}%n", millis / 1e3,
                Output.takeCpuMillis() / 1e3, Output.ROWS.getAndSet(0), Output.CHECKPOINTS.getAndSet(0));
    }

    private static Configuration configure(Flags flags) {
        var conf = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            conf.setString(key, "127.0.0.1");
        }
        conf.setString("rest.bind-port", "0");
        conf.setString("restart-strategy.type", "none");
        conf.setString("state.backend.type", "hashmap");
        conf.setString("pipeline.object-reuse", "true");
        conf.setString("pipeline.generic-types", "false"); // fail rather than fall back to Kryo
        conf.setString("pipeline.auto-watermark-interval", "50ms");
        conf.setString("execution.checkpointing.interval", flags.text("checkpoint-interval"));
        conf.setString("execution.checkpointing.storage", "filesystem");
        conf.setString("execution.checkpointing.dir", Path.of(flags.text("checkpoints")).toUri().toString());
        flags.flinkOptions().forEach(conf::setString);
        return conf;
    }
}
