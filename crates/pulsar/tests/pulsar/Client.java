import java.io.*;
import java.nio.charset.StandardCharsets;
import java.security.KeyPairGenerator;
import java.util.*;
import java.util.concurrent.*;
import org.apache.pulsar.client.api.*;

/** Takes a command a line from standard input, and ends each answer with "done". Keys and values are in Base64. */
public class Client {
    static final BufferedReader IN = new BufferedReader(new InputStreamReader(System.in));
    static final PrintWriter OUT = new PrintWriter(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)));
    static final Map<String, List<Consumer<byte[]>>> SHARING = new HashMap<>();
    static PulsarClient client;

    public static void main(String[] arguments) throws Exception {
        System.setOut(System.err);
        client = PulsarClient.builder().serviceUrl("pulsar://127.0.0.1:6650").build();
        for (String line; (line = IN.readLine()) != null; OUT.flush()) {
            String[] words = line.split(" ");
            try {
                switch (words[0]) {
                    case "send" -> send(words[1], words[2], Integer.parseInt(words[3]), Integer.parseInt(words[4]));
                    case "read" -> read(words[1]);
                    case "share" -> SHARING.put(words[1], List.of(share(words[1]), share(words[1])));
                    default -> drain(SHARING.remove(words[1]));
                }
                OUT.println("done");
            } catch (Exception failure) {
                OUT.println("failed: " + failure.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    static void send(String topic, String style, int batch, int count) throws Exception {
        var lines = new ArrayList<String[]>();
        while (lines.size() < count) lines.add(IN.readLine().split(" ", -1));
        var builder = client.newProducer().topic(topic).blockIfQueueFull(true).enableBatching(batch > 0)
            .batchingMaxMessages(Math.max(batch, 1)).batchingMaxPublishDelay(1, TimeUnit.HOURS);
        switch (style) {
            case "chunked" -> builder.enableChunking(true).chunkMaxMessageSize(1000);
            case "encrypted" -> builder.addEncryptionKey("key").defaultCryptoKeyReader(publicKey());
            default -> builder.compressionType(CompressionType.valueOf(style)).compressionMinMsgBodySize(0);
        }
        try (var producer = builder.create()) {
            var sent = new ArrayList<CompletableFuture<?>>();
            for (String[] line : lines) {
                var message = producer.newMessage().value(line[1].equals("-") ? null : decode(line[1]));
                if (!line[0].isEmpty()) {
                    message.key(new String(decode(line[0]), StandardCharsets.UTF_8));
                    message.property("from", "java").eventTime(7);
                }
                sent.add(message.sendAsync());
            }
            producer.flush();
            sent.forEach(CompletableFuture::join);
        }
    }

    static void read(String topic) throws Exception {
        var partitions = client.getPartitionsForTopic(topic, false).get();
        for (String partition : partitions) {
            try (var reader = client.newReader().topic(partition).startMessageId(MessageId.earliest).create()) {
                while (reader.hasMessageAvailable()) print(partitions.indexOf(partition), reader.readNext());
            }
        }
    }

    static Consumer<byte[]> share(String topic) throws Exception {
        return client.newConsumer().topic(topic).subscriptionName("shared")
            .subscriptionType(SubscriptionType.Key_Shared).subscribe();
    }

    static void drain(List<Consumer<byte[]>> consumers) throws Exception {
        for (var consumer : consumers) {
            for (Message<byte[]> message; (message = consumer.receive(2, TimeUnit.SECONDS)) != null; ) {
                print(consumers.indexOf(consumer), message);
            }
        }
        for (var consumer : consumers) consumer.close();
    }

    static void print(int place, Message<byte[]> message) {
        byte[] key = message.hasKey() ? message.getKeyBytes() : new byte[0];
        OUT.println(place + " " + encode(key) + " " + encode(message.getData()));
    }

    static String publicKey() throws Exception {
        byte[] key = KeyPairGenerator.getInstance("RSA").generateKeyPair().getPublic().getEncoded();
        String pem = "-----BEGIN PUBLIC KEY-----\n" + encode(key) + "\n-----END PUBLIC KEY-----\n";
        return "data:application/x-pem-file;base64," + encode(pem.getBytes(StandardCharsets.UTF_8));
    }

    static String encode(byte[] bytes) {
        return Base64.getEncoder().encodeToString(bytes);
    }

    static byte[] decode(String text) {
        return Base64.getDecoder().decode(text);
    }
}
