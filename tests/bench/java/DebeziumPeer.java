import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

public class DebeziumPeer extends Peer {
    @Override
    AutoCloseable publish(String run, String topic) {
        var bytes = new ByteArraySerializer();
        var producer = new KafkaProducer<>(group("producer."), bytes, bytes);
        producer.partitionsFor(topic);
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
        return () -> {
            engine.close();
            producer.close();
        };
    }

    public static void main(String[] arguments) throws Exception {
        new DebeziumPeer().run();
    }
}
