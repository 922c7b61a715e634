import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * A binlog reader to Kafka, and a consumer that pipelines UNLINK, in one JVM. It reads
 * peer.properties.
 *
 * <p>With warm.rows, it first runs that many rows through the whole pipeline, from a copy of its
 * position and against keys that do not exist, so that the JIT compiler has done its work. It then
 * prints "warm", and starts in earnest once the file "go" exists.
 */
abstract class Peer {
    static final int KEYS_PER_COMMAND = 250;
    static final Properties settings = new Properties();

    static Properties group(String prefix) {
        Properties group = new Properties();
        for (String name : settings.stringPropertyNames()) {
            if (name.startsWith(prefix)) {
                group.put(name.substring(prefix.length()), settings.get(name));
            }
        }
        return group;
    }

    static void writeBulk(OutputStream out, String text) throws IOException {
        out.write(("$" + text.length() + "\r\n" + text + "\r\n").getBytes(StandardCharsets.UTF_8));
    }

    static void unlink(List<String> keys, OutputStream out, InputStream in) throws IOException {
        int commands = 0;
        for (int first = 0; first < keys.size(); first += KEYS_PER_COMMAND, commands++) {
            List<String> some = keys.subList(first, Math.min(keys.size(), first + KEYS_PER_COMMAND));
            out.write(("*" + (some.size() + 1) + "\r\n").getBytes(StandardCharsets.UTF_8));
            writeBulk(out, "UNLINK");
            for (String key : some) {
                writeBulk(out, key);
            }
        }
        out.flush();
        while (commands > 0) {
            int next = in.read();
            if (next < 0) {
                throw new IOException("Redis hung up");
            }
            commands -= next == '\n' ? 1 : 0;
        }
    }

    static void consume(String topic, String prefix, AtomicLong count) {
        var bytes = new ByteArrayDeserializer();
        int port = Integer.parseInt(settings.getProperty("redis.port"));
        try (var consumer = new KafkaConsumer<>(group("consumer."), bytes, bytes);
                var redis = new Socket(settings.getProperty("redis.host"), port)) {
            redis.setTcpNoDelay(true);
            var out = new BufferedOutputStream(redis.getOutputStream(), 1 << 16);
            var in = new BufferedInputStream(redis.getInputStream());
            while (consumer.partitionsFor(topic).isEmpty()) { // which has the broker create it
                Thread.onSpinWait();
            }
            consumer.assign(List.of(new TopicPartition(topic, 0)));
            while (true) {
                List<String> keys = new ArrayList<>();
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofSeconds(1))) {
                    String key = new String(record.key(), StandardCharsets.UTF_8); // {..id":42}
                    keys.add(prefix + key.substring(key.lastIndexOf(':') + 1, key.length() - 1));
                }
                unlink(keys, out, in);
                count.addAndGet(keys.size());
            }
        } catch (IOException error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    /** Starts to publish the table's changes to the topic. Closing the result stops that. */
    abstract AutoCloseable publish(String run, String topic) throws Exception;

    AutoCloseable start(String run, String prefix, AtomicLong count) throws Exception {
        String topic = settings.getProperty("topic") + "-" + run;
        Thread consumer = new Thread(() -> consume(topic, prefix, count));
        consumer.setDaemon(true);
        consumer.start();
        return publish(run, topic);
    }

    void run() throws Exception {
        settings.load(Files.newBufferedReader(Path.of("peer.properties")));
        long warmRows = Long.parseLong(settings.getProperty("warm.rows", "0"));
        if (warmRows > 0) {
            AtomicLong count = new AtomicLong();
            try (AutoCloseable publisher = start("warm", "warm:", count)) {
                while (count.get() < warmRows) {
                    Thread.sleep(10);
                }
            }
            System.out.println("warm");
            while (!Files.exists(Path.of("go"))) {
                Thread.sleep(1);
            }
        }
        start("real", settings.getProperty("prefix"), new AtomicLong());
    }
}
