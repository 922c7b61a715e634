import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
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
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Debezium to Kafka, and a consumer that pipelines UNLINK, in one JVM. It reads peer.properties.
 *
 * <p>With warm.rows, it first runs that many rows through the whole pipeline, from a copy of its
 * position and against keys that do not exist, so that the JIT compiler has done its work. It then
 * prints "warm", and starts in earnest once the file "go" exists.
 */
public class Peer {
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
            consumer.assign(List.of(new TopicPartition(topic, 0)));
            while (true) {
                List<String> keys = new ArrayList<>();
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofSeconds(1))) {
                    String key = new String(record.key(), StandardCharsets.UTF_8); // {"id":42}
                    keys.add(prefix + key.substring(key.indexOf(':') + 1, key.length() - 1));
                }
                unlink(keys, out, in);
                count.addAndGet(keys.size());
            }
        } catch (IOException error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    static DebeziumEngine<?> start(
            KafkaProducer<byte[], byte[]> producer, String run, String prefix, AtomicLong count) {
        String topic = settings.getProperty("topic") + "-" + run;
        producer.partitionsFor(topic);
        Thread consumer = new Thread(() -> consume(topic, prefix, count));
        consumer.setDaemon(true);
        consumer.start();

        Properties properties = group("debezium.");
        properties.put("offset.storage.file.filename", run + "/offsets");
        properties.put("schema.history.internal.file.filename", run + "/history");
        DebeziumEngine<ChangeEvent<byte[], byte[]>> engine =
                DebeziumEngine.create(JsonByteArray.class)
                        .using(properties)
                        .notifying((events, committer) -> {
                            for (ChangeEvent<byte[], byte[]> event : events) {
                                if (event.destination().endsWith(settings.getProperty("table"))) {
                                    producer.send(
                                            new ProducerRecord<>(topic, event.key(), event.value()));
                                }
                            }
                            if (!events.isEmpty()) {
                                committer.markProcessed(events.get(events.size() - 1));
                            }
                            committer.markBatchFinished();
                        })
                        .build();
        new Thread(engine).start();
        return engine;
    }

    public static void main(String[] arguments) throws Exception {
        settings.load(Files.newBufferedReader(Path.of("peer.properties")));
        var bytes = new ByteArraySerializer();
        var producer = new KafkaProducer<>(group("producer."), bytes, bytes);
        long warmRows = Long.parseLong(settings.getProperty("warm.rows", "0"));
        if (warmRows > 0) {
            AtomicLong count = new AtomicLong();
            try (DebeziumEngine<?> engine = start(producer, "warm", "warm:", count)) {
                while (count.get() < warmRows) {
                    Thread.sleep(10);
                }
            }
            producer.flush();
            System.out.println("warm");
            while (!Files.exists(Path.of("go"))) {
                Thread.sleep(1);
            }
        }
        start(producer, "real", settings.getProperty("prefix"), new AtomicLong());
    }
}
